"""Results, text and figures for people."""
