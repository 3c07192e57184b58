"""Fine-tuning on pseudo-labels, and pretraining on synthetic scenes."""
