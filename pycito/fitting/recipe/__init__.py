"""The automatic recipe: its choices, its pilot and its linear term."""
