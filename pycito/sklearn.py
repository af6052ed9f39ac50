"""``dnn`` as scikit-learn estimators, for pipelines, cross-validation and searches."""

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, make_dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from pycito.api.arguments import NETWORK, TRAINING
from pycito.api.dnn import dnn
from pycito.checks import check_choice
from pycito.errors import ArgumentError, DataError
from pycito.extras import require
from pycito.formula import as_frame
from pycito.formula.limits import check_design_size
from pycito.formula.new_data import UNSEEN
from pycito.models.predictions import predict_outputs
from pycito.threads import with_own_threads

require("sklearn", "sklearn", "pycito.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["DNNClassifier", "DNNRegressor"]

_RENAMED = ("weights", "class_weights", "seed")
_FOR_ONE_FIT = ("bootstrap_blocking_variable", "start", "tuning", "baseloss", "hooks", "checkpoint", "ce")
_LEFT_OUT = (*_RENAMED, *_FOR_ONE_FIT, "validation_every", "validation_batchsize", "NGPU")
_SHARED = [(name, Any, item.default) for name, item in (NETWORK | TRAINING).items() if name not in _LEFT_OUT]
_OptionsOfDnn: Any = make_dataclass("_OptionsOfDnn", _SHARED, kw_only=True, repr=False, eq=False)


@dataclass(kw_only=True, repr=False, eq=False)
class _DNN(_OptionsOfDnn, BaseEstimator):
    """The base of both estimators. Its fields are the parameters that scikit-learn gets and sets."""

    na_action: str = "auto"
    unseen: str = "warn"
    outside: str = "warn"
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._imputes
        tags.input_tags.sparse = True
        return tags

    @property
    def _imputes(self) -> bool:
        is_recipe = self.optimizer == "auto" and self.hidden is not None
        return self.na_action == "impute" or (self.na_action == "auto" and is_recipe)

    def __sklearn_is_fitted__(self) -> bool:
        """The usual test would take `lambda_` for something learnt."""
        return hasattr(self, "model_")

    def _read(self, X: Any, y: Any = None, *, fitting: bool) -> pd.DataFrame:
        """Numbers pass scikit-learn's checks. A table with text, categories or dates is left to pycito."""
        check_choice("na_action", self.na_action, ("auto", "raise", "impute"))
        check_choice("unseen", self.unseen, UNSEEN)
        if isinstance(X, pd.DataFrame) and X.columns.has_duplicates:
            raise DataError(
                f"Several columns of X are named {X.columns[X.columns.duplicated()][0]!r}. "
                "Give each its own name."
            )
        if fitting:
            if y is None:
                raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
            kinds = as_frame(X, "X").dtypes if hasattr(X, "columns") else []
            self._all_numbers = all(map(pd.api.types.is_numeric_dtype, kinds))
        values = validate_data(
            self,
            X,
            reset=fitting,
            skip_check_array=not self._all_numbers,
            accept_sparse="csr",
            dtype=np.float64,
            ensure_all_finite="allow-nan" if self._imputes else True,
            ensure_min_samples=1 + fitting,
        )
        if scipy.sparse.issparse(values):
            check_design_size(values.shape[0], values.shape[1], "X")
            values = values.toarray()
        frame = as_frame(values, "X").reset_index(drop=True)
        names = getattr(self, "feature_names_in_", [f"X{k + 1}" for k in range(frame.shape[1])])
        frame = frame.set_axis(list(names), axis=1)
        if not self._imputes and (gaps := frame.columns[frame.isna().any()]).size:
            raise DataError(
                f"Column {gaps[0]!r} of X has missing values. Fill them, or fit with na_action='impute'."
            )
        return frame

    def _fit(self, X: pd.DataFrame, Y: Any, sample_weight: Any, **changed: Any) -> Self:
        arguments = (
            self.get_params(deep=False) | {"na_action": "impute" if self._imputes else "raise"} | changed
        )
        seed = arguments.pop("random_state")
        if not isinstance(seed, numbers.Integral | None):
            seed = check_random_state(seed).randint(2**31 - 1)
        for name in ("unseen", "outside", "class_weight"):
            arguments.pop(name, None)
        weights = None if sample_weight is None else _row_weights(sample_weight, len(X))
        self.model_ = dnn(X=X, Y=Y, weights=weights, seed=seed, **arguments)
        return self

    @with_own_threads
    def _response(self, X: Any) -> np.ndarray:
        """In float64, so that a row's prediction does not depend on the rows that come with it."""
        check_is_fitted(self)
        frame = self._read(X, fitting=False)
        try:
            columns = self.model_._columns(frame, self.unseen)
            predictor = self.model_._predictor_for(columns, self.outside)
        except DataError as error:  # here they are parameters of the estimator, not of predict
            raise DataError(
                re.sub(r'pass ((unseen|outside)="\w+")', r"call set_params(\1)", str(error))
            ) from None
        precise = replace(predictor, weights=predictor.weights.double())
        return predict_outputs(precise, columns, "response", "mean").to_numpy(copy=True)


def _row_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise DataError(f"sample_weight must be shaped ({n_rows},), one per row of X, not {weights.shape}.")
    if not weights.any():
        raise DataError("Every sample_weight is zero. Give at least one row a positive weight.")
    return weights


class DNNRegressor(RegressorMixin, _DNN):
    """``dnn`` for one or several numeric responses.

    Parameters
    ----------
    hidden, activation, loss, optimizer, lr, epochs, lambda_, bootstrap, ...
        As in ``dnn``, with the same defaults. The loss is "mse" unless named, or "binomial" for 0 and 1.
    na_action
        "impute" fills missing predictors, and "raise" refuses them. "auto" fills them for a network under the
        recipe.
    unseen, outside
        As in ``predict``.
    random_state
        The ``seed`` of ``dnn``, or a ``RandomState`` to draw it from.
    verbose
        Off by default, as searches fit many times.

    Attributes
    ----------
    model_
        The fitted ``CitoDNN``, with its ``summary()``, effects and intervals.
    n_features_in_, feature_names_in_
        As in all of scikit-learn.

    Examples
    --------
    >>> import plotly.data
    >>> tips = plotly.data.tips()
    >>> regressor = DNNRegressor(random_state=1).fit(tips[["total_bill", "day"]], tips["tip"])
    >>> regressor.predict(tips[["total_bill", "day"]]).shape
    (244,)
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to `X` (row, column) and `y` (row,) or (row, response). Rows pair by position."""
        frame = self._read(X, y, fitting=True)
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=self)
        self._flat = values.ndim == 1
        names = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
        Y = pd.DataFrame(values, columns=names) if all(isinstance(name, str) for name in names) else values
        return self._fit(frame, Y, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """On the response scale: shaped like `y`, or (row, output) for a loss such as ``quantile``."""
        predicted = self._response(X)
        return predicted[:, 0] if self._flat and predicted.shape[1] == 1 else predicted


@dataclass(kw_only=True, repr=False, eq=False)
class DNNClassifier(ClassifierMixin, _DNN):
    """``dnn`` for class labels.

    Parameters
    ----------
    hidden, activation, loss, optimizer, lr, epochs, lambda_, bootstrap, ...
        As in ``DNNRegressor``. The loss is "cross-entropy" unless named.
    class_weight
        "balanced", or a dict by class.

    Attributes
    ----------
    model_
        The fitted ``CitoDNN``.
    classes_
        The labels, in the order of the columns of ``predict_proba``.

    Examples
    --------
    >>> import plotly.data
    >>> iris = plotly.data.iris()
    >>> DNNClassifier(random_state=1).fit(iris.iloc[:, :4], iris["species"]).predict(iris.iloc[:1, :4])
    array(['setosa'], dtype=object)
    """

    class_weight: str | Mapping[Any, float] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to `X` (row, column) and the labels `y` (row,). Rows pair by position."""
        frame = self._read(X, y, fitting=True)
        labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        name = getattr(y, "name", None)
        Y = pd.Series(
            pd.Categorical.from_codes(codes, self.classes_.tolist()),
            name=name if isinstance(name, str) else None,
        )
        return self._fit(frame, Y, sample_weight, class_weights=self.class_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shaped (row, class)."""
        shares = self._response(X)
        if self.model_._fit.family.classes is None:
            raise ArgumentError(
                f"loss={self.loss!r} gives no class probabilities. Use 'cross-entropy' or 'binomial'."
            )
        return np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
