"""Methods as functions, so that an R script ports line by line."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, cast

from pycito.errors import ArgumentTypeError
from pycito.models.fitted import FittedModel
from pycito.nets.vision import avg_pool, max_pool
from pycito.option import Decorated


def _as_function(
    name: str, method: Decorated, *ignored: str, defaults: Mapping[str, Any] | None = None, **refused: str
) -> Decorated:
    """The method as a function of the model, with cito's `defaults` where they differ from the method's.

    `ignored` keywords change no result. Those `refused` would, and come with what to write instead.
    """
    signature, changed = inspect.signature(method), defaults or {}
    first, *others = signature.parameters.values()
    others = [other.replace(default=changed.get(other.name, other.default)) for other in others]

    @functools.wraps(method)
    def function(model: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(model, FittedModel):
            fix = f" Call its own .{method.__name__}()." if hasattr(type(model), method.__name__) else ""
            raise ArgumentTypeError(
                f"{name}() takes a model from dnn(), cnn() or mmn() first, not {type(model).__name__}.{fix}"
            )
        for keyword in kwargs:
            if keyword in refused:
                raise ArgumentTypeError(f"{name}() does not take cito's {keyword}. {refused[keyword]}")
        kept = {keyword: value for keyword, value in kwargs.items() if keyword not in ignored}
        unnamed = {other.name: other.default for other in others[len(args) :] if other.name in changed}
        return getattr(model, method.__name__)(*args, **unnamed | kept)

    signature = signature.replace(parameters=[first.replace(name="model"), *others])
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__module__, function.__name__, function.__qualname__ = "pycito", name, name
    return cast(Decorated, function)


predict = _as_function("predict", FittedModel.predict, "device", "batchsize", defaults={"type": "link"})
coef = _as_function("coef", FittedModel.coef)
residuals = _as_function("residuals", FittedModel.residuals)
analyze_training = _as_function("analyze_training", FittedModel.analyze_training)
continue_training = _as_function(
    "continue_training", FittedModel.continue_training, parallel="Write bootstrap_parallel=."
)
summary = _as_function(
    "summary",
    FittedModel.summary,
    "device",
    adjust_se="Leave it out: standard errors need no adjustment here.",
)
plot = _as_function(
    "plot",
    FittedModel.plot,
    "node_size",
    "scale_edges",
    which_model="Write model.models[k].plot('arch'), with k counted from 0.",
)
conditional_effects = conditionalEffects = _as_function(
    "conditional_effects",
    FittedModel.conditional_effects,
    "device",
    "batchsize",
    indices="Select from the result's to_frame().",
    subsample="Pass a sample, such as data=table.sample(frac=0.1).",
    return_vars="Each row's effects are the result's values.",
)
ALE = _as_function("ALE", FittedModel.ale, "plot", "parallel")
PDP = _as_function("PDP", FittedModel.pdp, "plot", "parallel")
maxPool = max_pool
avgPool = avg_pool
