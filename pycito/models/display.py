"""A model in a notebook, and as a torch module."""

from pycito.models.base import Model


class Display(Model):
    pass
