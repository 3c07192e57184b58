# The schema's defaults: no download, no GPU, no non-commercial weights.
