"""Architectures for images, spectra and volumes, and the bodies that turn such arrays into features."""

from pycito.nets.vision.architecture import Architecture, create_architecture, read_architecture
from pycito.nets.vision.body import Body
from pycito.nets.vision.layers import avg_pool, conv, linear, max_pool
from pycito.nets.vision.reuse import transfer

__all__ = [
    "Architecture",
    "Body",
    "avg_pool",
    "conv",
    "create_architecture",
    "linear",
    "max_pool",
    "read_architecture",
    "transfer",
]
