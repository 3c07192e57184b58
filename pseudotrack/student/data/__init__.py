"""From stored clips and generated scenes to batches."""
