"""The formula and the inputs of an mmn."""
