"""What `dnn`, `cnn` and `mmn` do once each has read its own inputs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pycito.api.settings import describe_call, read_tuning
from pycito.control.checkpoints import claim_for_new_run
from pycito.control.options import Control
from pycito.control.rescue import Rescue
from pycito.control.running import Model, finish
from pycito.errors import ArgumentError, ArgumentTypeError, warn
from pycito.fitting.encoded_data import EncodedData, ModelInputs
from pycito.fitting.fit import Fit
from pycito.fitting.options import Options
from pycito.report.live import meter_for
from pycito.tuning.config import Tuning, config_tuning
from pycito.tuning.search import tuned_job
from pycito.tuning.space import TUNABLE, Tune


def fit_model(
    kind: type[Model],
    given: ModelInputs,
    named: dict[str, Any],
    defaults: dict[str, Any],
    own: dict[str, Any],
) -> Model:
    """`own` has, for `model.settings`, the arguments that only this kind of model takes."""

    def keep(fit: Fit) -> None:
        rescue.model = kind(fit)

    with Rescue() as rescue:
        arguments = read_tuning(defaults | named)
        tuned = _tuned(arguments)
        options = Options.from_arguments(arguments | {name: defaults[name] for name in tuned})
        control = Control.from_arguments(arguments)
        table = EncodedData.read(given, options, arguments)
        meter = meter_for(options.run)
        with claim_for_new_run(control.checkpoint):
            job = (
                tuned_job(table, options, tuned, arguments["tuning"] or config_tuning(), meter, keep)
                if tuned
                else table.job(options)
            )
            job.fit = replace(
                job.fit, call=describe_call(own, arguments, options, table.dataset.sample.columns)
            )
            rescue.model = finish(job, control, kind, meter=meter)
        return rescue.model


def _tuned(arguments: dict[str, Any]) -> dict[str, Tune]:
    tuned, tuning = (
        {name: value for name, value in arguments.items() if isinstance(value, Tune)},
        arguments["tuning"],
    )
    if others := [name for name in tuned if name not in TUNABLE]:
        raise ArgumentError(f"{others[0]} cannot be tuned. tune() works for {', '.join(TUNABLE)}.")
    if "alpha" in tuned and "lambda_" not in tuned and arguments["lambda_"] == 0:
        warn("alpha has no effect while lambda_ is 0, so its candidates tie. Give or tune lambda_ as well.")
    if not isinstance(tuning, Tuning | None):
        raise ArgumentTypeError(f"tuning must come from config_tuning() or be a dict, not be {tuning!r}.")
    if tuning and not tuned:
        raise ArgumentError(
            "tuning is given, but nothing is to be tuned. Give a setting as tune(), such as lr=tune()."
        )
    return tuned
