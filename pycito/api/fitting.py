"""What `dnn`, `cnn` and `mmn` do once each has read its inputs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pycito.api.settings import describe_call, read_tuning
from pycito.control.checkpoints import claim_for_new_run
from pycito.control.options import Control
from pycito.control.rescue import Rescue
from pycito.control.running import AnyModel, finish
from pycito.errors import ArgumentError, ArgumentTypeError, warn
from pycito.fitting.encoded_data import EncodedData, ModelInputs
from pycito.fitting.fit import Fit
from pycito.fitting.options import Options
from pycito.report.live import meter_for
from pycito.tuning.config import Tuning, config_tuning
from pycito.tuning.search import tuned_job
from pycito.tuning.space import TUNABLE, Tune


def fit_model(
    kind: type[AnyModel], inputs: ModelInputs, given: dict[str, Any], others: dict[str, Any], **fixed: Any
) -> AnyModel:
    """Train with the options `given`. `others` are the further arguments that `model.settings` repeats.

    `fixed` are fields of the network's options that are not the user's to choose.
    """

    def keep(fit: Fit) -> None:
        rescue.model = kind(fit)

    with Rescue() as rescue:
        given = read_tuning(given)
        arguments = {name.removeprefix("fusion_"): value for name, value in given.items()} | fixed
        tuned = _tuned(arguments)
        options = Options.from_arguments({name: arguments[name] for name in arguments.keys() - tuned})
        control = Control.from_arguments(arguments)
        data = EncodedData.read(inputs, options, arguments)
        meter = meter_for(options.run)
        with claim_for_new_run(control.checkpoint):
            if tuned:
                job = tuned_job(data, options, tuned, arguments["tuning"] or config_tuning(), meter, keep)
            else:
                job = data.job(options)
            call = describe_call(others | given, options, data.dataset.sample.columns)
            job.fit = replace(job.fit, call=call)
            rescue.model = finish(job, control, kind, meter=meter)
        return rescue.model


def _tuned(arguments: Mapping[str, Any]) -> dict[str, Tune]:
    tuned = {name: value for name, value in arguments.items() if isinstance(value, Tune)}
    if others := [name for name in tuned if name not in TUNABLE]:
        raise ArgumentError(f"{others[0]} cannot be tuned. tune() works for {', '.join(TUNABLE)}.")
    if "alpha" in tuned and "lambda_" not in tuned and arguments["lambda_"] == 0:
        warn("alpha has no effect while lambda_ is 0, so its candidates tie. Give or tune lambda_ as well.")
    if not isinstance(tuning := arguments["tuning"], Tuning | None):
        raise ArgumentTypeError(f"tuning must come from config_tuning() or be a dict, not be {tuning!r}.")
    if tuning and not tuned:
        raise ArgumentError(
            "tuning is given, but nothing is to be tuned. Give a setting as tune(), such as lr=tune()."
        )
    return tuned
