"""What a model has learnt, with its uncertainty."""

from pycito.models.diagnostics import Diagnostics


class Explanations(Diagnostics):
    pass
