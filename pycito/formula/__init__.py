"""R formulas: from text and a table to the inputs and the response of a network."""
