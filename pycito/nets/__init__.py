"""Networks whose weights are one flat vector per member."""
