"""Training on several objectives at once."""
