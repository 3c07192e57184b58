"""Reading video, drawing tracks and writing previews."""
