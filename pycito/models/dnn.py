"""The model that `dnn` returns."""

from pycito.models.explanations import Explanations


class CitoDNN(Explanations):
    """Fully connected networks fitted to a table, as ``dnn`` returns them."""
