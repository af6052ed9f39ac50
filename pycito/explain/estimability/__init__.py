"""Which effects the data can give."""
