"""Model files and checkpoints: safetensors and JSON, from which no code is ever run."""
