"""Fitting one network to tables and arrays together."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from pycito.api.arguments import NETWORK, TRAINING
from pycito.api.dnn import weights_column
from pycito.api.fitting import fit_model
from pycito.arrays import read_augmentation
from pycito.control.rescue import rescued
from pycito.errors import ArgumentTypeError
from pycito.families import default_response
from pycito.fitting.encoded_data import ModelInputs
from pycito.fitting.options import NetworkOptions
from pycito.fitting.terms import ArrayTerm, TableTerm, Term, by_input
from pycito.formula import Branch, Encoder, has_intercept, read_multimodal
from pycito.models.mmn import CitoMMN
from pycito.nets.vision import read_architecture
from pycito.option import option, takes_options

_FUSION_HELP = 'For the layers that join the terms, as ``dnn`` takes it. cito\'s activation is "relu" here.'
_FUSION = {f"fusion_{name}": option(item.default, None, _FUSION_HELP) for name, item in NETWORK.items()}


@rescued
@takes_options(_FUSION | TRAINING)
def mmn(
    formula: str | None = None,
    dataList: Mapping[str, Any] | None = None,
    *,
    data_augmentation: Any = None,
    image_transformation_functions: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> CitoMMN:
    """Fit multi-modal networks: a dense or convolutional one for each input, joined by a fusion network.

    With the default ``optimizer="auto"``, an automatic recipe chooses every setting left unnamed. Naming
    another optimiser trains one plain network as cito does, with cito's defaults, given in brackets below.

    Parameters
    ----------
    formula
        Such as ``"y ~ dnn(~ a + e(g), data=table, hidden=c(20, 20)) + cnn(X=images, architecture=arch)"``,
        with any number of either term.
    dataList
        A dict with everything that the formula names. Its inputs pair by position.
    data_augmentation
        As in ``cnn``, for all array inputs; or a dict by their names.
    image_transformation_functions
        Functions, such as a resize, that every sample goes through as it is read, in prediction too. For all
        array inputs, or a dict by their names.
    context
        Functions and values that the formula may use, by name.
    **options

    Examples
    --------
    >>> from pycito import conv, create_architecture, max_pool, simulate_shapes
    >>> images, shape = simulate_shapes(60, 16, seed=1)
    >>> inputs = {"images": images, "table": {"age": range(60)}, "shape": shape}
    >>> inputs["small"] = create_architecture(conv(4), max_pool(4))
    >>> formula = "shape ~ dnn(~ age, data=table) + cnn(X=images, architecture=small)"
    >>> mmn(formula, inputs, epochs=2, seed=1, verbose=False).predict(inputs, type="response").shape
    (60, 2)
    """
    if not isinstance(formula, str) or not isinstance(dataList, Mapping):
        raise ArgumentTypeError(
            "mmn() needs a formula as text, such as 'y ~ dnn(~ a, data=table) + cnn(X=images, "
            "architecture=arch)', and a dict dataList with all that it names."
        )
    multimodal = read_multimodal(formula, dataList, default_response(options["loss"]))
    arrays = {branch.name: branch.entry for branch in multimodal.terms if branch.kind == "cnn"}
    augmentations = by_input("data_augmentation", data_augmentation, arrays)
    fit_encoder = partial(
        Encoder.fit_multimodal,
        multimodal,
        dataList,
        transforms=by_input("image_transformation_functions", image_transformation_functions, arrays),
        opened={},
        context=context,
        not_in_dot=weights_column(options["weights"]),
    )
    terms = tuple(_term(branch, augmentations.get(branch.name)) for branch in multimodal.terms)
    others = {
        "formula": formula,
        "data_augmentation": data_augmentation,
        "image_transformation_functions": image_transformation_functions,
        "context": context,
    }
    intercept = all(has_intercept(branch.predictors) for branch in multimodal.terms if branch.predictors)
    inputs = ModelInputs("mmn", fit_encoder, dataList, None, terms, intercept)
    return fit_model(CitoMMN, inputs, options, others, prefix="fusion_")


def _term(branch: Branch, augmentation: Any) -> Term:
    if branch.kind == "dnn":
        arguments = branch.settings | {"prefix": f"In dnn() of {branch.name}, "}
        return TableTerm(branch.name, NetworkOptions.from_arguments(arguments))
    given = branch.settings.get("architecture")
    architecture = None if given is None else read_architecture(given)
    return ArrayTerm(branch.name, branch.name, architecture, read_augmentation(augmentation))
