"""The model that `mmn` returns."""

from pycito.models.fitted import Fitted


class CitoMMN(Fitted):
    """Networks fitted to tables and arrays together, as ``mmn`` returns them."""
