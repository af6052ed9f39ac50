"""The model that `dnn` returns."""

from pycito.models.fitted import FittedModel


class CitoDNN(FittedModel):
    """Fully connected networks fitted to a table, as ``dnn`` returns them."""
