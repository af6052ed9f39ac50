"""The peers at their defaults, on one thread, each with the least preparation that it needs."""

import time

import numpy as np
import pandas as pd
from sklearn import compose, ensemble, linear_model, neural_network, preprocessing
from sklearn.pipeline import make_pipeline

from accuracy.tasks import Task

OF_RAW, OF_CLEAN = ("lightgbm", "catboost", "realmlp"), ("linear", "sklearn_mlp", "boosting", "realmlp")


def prepared(x: pd.DataFrame, n_train: int, fill: bool) -> pd.DataFrame:
    """Dates as numbers and text as categories. With `fill`, gaps get the median and an indicator."""
    x = x.copy()
    for name, column in x.copy().items():
        if pd.api.types.is_datetime64_any_dtype(column):
            x[name] = (column - column.min()).dt.total_seconds()
        elif not pd.api.types.is_numeric_dtype(column):
            x[name] = column.astype(object).fillna("missing").astype("category")
        elif fill and column.isna().any():
            x[f"{name}_missing"], x[name] = column.isna() * 1.0, column.fillna(column[:n_train].median())
        else:
            x[name] = column.astype(float)
    return x


def standardized(model):
    dummies = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = dummies, compose.make_column_selector(dtype_include="category")
    return make_pipeline(
        compose.make_column_transformer(columns, remainder=preprocessing.StandardScaler()), model
    )


def estimator(peer: str, task: Task, categories: list[str]):
    classes, counts = task.has_classes, task.table.loss == "poisson"
    loss = "poisson" if counts else "squared_error"
    match peer:
        case "lightgbm":
            from lightgbm import LGBMClassifier, LGBMRegressor

            kind = LGBMClassifier if classes else LGBMRegressor
            return kind(objective="poisson" if counts else None, n_jobs=1, verbose=-1)
        case "catboost":
            from catboost import CatBoostClassifier, CatBoostRegressor

            quiet = {
                "thread_count": 1,
                "verbose": 0,
                "allow_writing_files": False,
                "cat_features": categories,
            }
            if classes:
                return CatBoostClassifier(**quiet)
            return CatBoostRegressor(loss_function="Poisson" if counts else "RMSE", **quiet)
        case "realmlp":
            from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

            cpu = {"device": "cpu", "n_threads": 1, "random_state": 0, "verbosity": 0}
            if classes:
                return RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **cpu)
            return RealMLP_TD_Regressor(**cpu)
        case "boosting" if classes:
            return ensemble.HistGradientBoostingClassifier(random_state=0)
        case "boosting":
            return ensemble.HistGradientBoostingRegressor(loss=loss, random_state=0)
        case "linear" if classes:
            return standardized(linear_model.LogisticRegression(max_iter=1000))
        case "linear":
            return standardized(
                linear_model.PoissonRegressor(alpha=1e-3, max_iter=1000) if counts else linear_model.Ridge()
            )
        case "sklearn_mlp" if classes:
            return standardized(neural_network.MLPClassifier(random_state=0))
    network = neural_network.MLPRegressor(loss=loss, random_state=0)
    scaled = compose.TransformedTargetRegressor(network, transformer=preprocessing.StandardScaler())
    return standardized(network if counts else scaled)


def evaluate(peer: str, task: Task) -> dict[str, float]:
    """The mean score, and the CPU seconds of one fit."""
    found = []
    for train, test in task.splits():
        y, x = train[task.table.response], pd.concat([train, test]).drop(columns=task.table.response)
        x = prepared(x, len(train), fill=peer == "realmlp")
        model, start = estimator(peer, task, list(x.select_dtypes("category"))), time.process_time()
        model.fit(x[: len(train)], (y.cat.codes if task.has_classes else y * 1.0).to_numpy())
        seconds, predict = (
            time.process_time() - start,
            model.predict_proba if task.has_classes else model.predict,
        )
        found.append((task.score(test, predict(x[len(train) :])), seconds))
    score, seconds = np.mean(found, 0)
    return {"score": float(f"{score:.6g}"), "cpu_s": round(seconds, 2)}
