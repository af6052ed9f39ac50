"""How much each variable or input matters."""
