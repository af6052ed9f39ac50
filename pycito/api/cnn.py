"""Fitting convolutional networks to spectra, images and volumes."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pycito.api.arguments import TRAINING
from pycito.api.fitting import fit_model
from pycito.arrays import read_augmentation
from pycito.arrays.files import FOLDERS_BY_CLASS
from pycito.control.rescue import rescued
from pycito.errors import ArgumentError
from pycito.fitting.encoded_data import ModelInputs
from pycito.fitting.terms import ArrayTerm
from pycito.formula import Encoder
from pycito.models.cnn import CitoCNN
from pycito.nets.vision import Architecture, read_architecture
from pycito.nets.vision.layers import LayerSpec
from pycito.option import takes_options


@rescued
@takes_options(TRAINING)
def cnn(
    X: Any = None,
    Y: Any = None,
    architecture: Architecture | Mapping[str, Any] | LayerSpec | Sequence[LayerSpec] | None = None,
    *,
    data_augmentation: Any = None,
    image_transformation_functions: Any = None,
    **options: Any,
) -> CitoCNN:
    """Fit convolutional networks to spectra, images or volumes.

    With the default ``optimizer="auto"``, an automatic recipe chooses every setting left unnamed. Naming
    another optimiser trains one plain network as cito does, with cito's defaults, given in brackets below.

    Parameters
    ----------
    X
        An array, memory map or tensor shaped (sample, channel, 1 to 3 spatial axes), a list of image files,
        or a folder of them.
    Y
        The response of each sample: a vector, a matrix or a table. Text and categories are classes.
    architecture
        From ``create_architecture(...)``, or its dict, or its layers. By default one that suits the size of
        the samples.
    data_augmentation
        "rotate90", "flip", "noise", a function of a batch, or a list of those. Only training batches get it.
    image_transformation_functions
        Functions, such as a resize, that every sample goes through as it is read, in prediction too.
    **options

    Examples
    --------
    >>> from pycito import simulate_shapes
    >>> images, labels = simulate_shapes(60, 16, seed=1)
    >>> model = cnn(images, labels, epochs=2, seed=1, verbose=False)
    >>> model.predict(images[:3], type="response").shape
    (3, 2)
    """
    if X is None or Y is None:
        by_class = f" {FOLDERS_BY_CLASS}" if isinstance(X, str | os.PathLike) else ""
        raise ArgumentError(f"cnn() needs the samples as X and their responses as Y.{by_class}")
    layers = None if architecture is None else read_architecture(architecture)
    term = ArrayTerm("", "X", layers, read_augmentation(data_augmentation))
    fit_encoder = partial(Encoder.fit_array, X, Y, transform=image_transformation_functions, opened={})
    others = {
        "architecture": layers,
        "data_augmentation": data_augmentation,
        "image_transformation_functions": image_transformation_functions,
    }
    return fit_model(CitoCNN, ModelInputs("cnn", fit_encoder, X, Y, (term,)), options, others, hidden=None)
