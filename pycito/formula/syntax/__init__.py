"""From the text of a formula to its syntax tree and its terms."""
