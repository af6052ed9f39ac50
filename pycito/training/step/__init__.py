"""One epoch of a stack: batches, gradients and penalties."""
