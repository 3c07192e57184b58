"""Pure PyTorch architectures, for teachers and student alike."""
