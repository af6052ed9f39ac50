"""Steering a fit while it trains: callbacks, hooks and Ctrl-C."""
