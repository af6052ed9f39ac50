"""Training a stack of members."""
