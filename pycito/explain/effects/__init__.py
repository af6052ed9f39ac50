"""Average and row-wise effects."""
