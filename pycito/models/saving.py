"""Writing a model, and its settings, out."""

from pycito.models.base import Model


class Saving(Model):
    pass
