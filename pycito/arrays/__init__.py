"""Array inputs: spectra, images and volumes, in memory or on disk."""

from pycito.arrays.augmentation import Augmentation, read_augmentation
from pycito.arrays.ranges import warn_of_other_range
from pycito.arrays.reading import read_source
from pycito.arrays.seeding import seeded_globals
from pycito.arrays.simulation import simulate_shapes
from pycito.arrays.source import Source, channel_statistics, join

__all__ = [
    "Augmentation",
    "Source",
    "channel_statistics",
    "join",
    "read_augmentation",
    "read_source",
    "seeded_globals",
    "simulate_shapes",
    "warn_of_other_range",
]
