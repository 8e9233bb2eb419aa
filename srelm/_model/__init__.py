"""What a fitted model is, and its file."""
