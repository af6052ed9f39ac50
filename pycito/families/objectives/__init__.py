"""Several losses for one network."""
