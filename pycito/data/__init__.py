"""The rows of a fit: which are used, with what weights, and by which member."""
