"""Effects, curves, importance and intervals of a fit, as tables."""
