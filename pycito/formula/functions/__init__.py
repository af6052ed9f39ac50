"""The functions that a formula may call, their values and their derivatives."""
