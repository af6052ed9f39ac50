"""The model that `dnn` returns."""

from pycito.models.fitted import Fitted


class CitoDNN(Fitted):
    """Fully connected networks fitted to a table, as ``dnn`` returns them."""
