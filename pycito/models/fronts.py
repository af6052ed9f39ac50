"""The trade-offs of a model with several objectives."""

from pycito.models.base import Model


class Fronts(Model):
    pass
