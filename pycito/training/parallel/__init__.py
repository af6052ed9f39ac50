"""Sharing members between threads, workers and GPUs."""
