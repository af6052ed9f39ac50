"""Neural networks as statistical models."""

from pycito.errors import CitoError, CitoWarning

__all__ = ["CitoError", "CitoWarning"]
