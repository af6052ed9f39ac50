"""The files that each version of the format keeps for the tests, and the list of stored fields.

    python -m tests.storage.released          write the files of the current version, and the list
    python -m tests.storage.released fields   write only the list

The files of a version that has been released are never written again.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import pycito
from pycito.storage.classes import CHECKPOINT_CLASSES, declared_fields, is_record
from pycito.storage.migrations import current_version
from tests.families.examples import EXAMPLES, bind
from tests.storage.examples import QUIET, fit_cnn, fit_mmn, images, inputs, table

HERE = Path(__file__).parent
FIELDS = HERE / "fields.json"
NEW_ROWS = {"dnn": table(5), "objectives": table(5), "cnn": images(5), "mmn": inputs(5)}
OWN_ROWS = {
    "dnn": {"data": table()},
    "objectives": {},  # has them in the file
    "cnn": {"X": images(), "Y": table()["label"]},
    "mmn": {"data": inputs()},
}
_OBJECTIVES = {"type": "objectives", "losses": {"y": "gaussian", "label": "binomial"}}


def stored_fields():
    """By the name of each class, its fields and their types. A family's attributes come from examples."""
    families = [bind(*example, as_cito)[0] for example in EXAMPLES.values() for as_cito in (False, True)]
    families.append(bind(lambda pred, true: (pred - true) ** 2, EXAMPLES["mse"][1])[0])
    families.append(pycito.dnn("~ a", table(), loss=_OBJECTIVES, epochs=0, **QUIET)._fit.family)
    return {
        name: {
            field: _as_text(annotation)
            for field, annotation in declared_fields(kind).items()
            if is_record(kind) or any(type(each) is kind and field in vars(each) for each in families)
        }
        for name, kind in CHECKPOINT_CLASSES.items()
    }


def _as_text(annotation):
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return re.sub(r"(\w+\.)+", "", text)


def results_of(model, name):
    return {
        "predictions": model.predict(NEW_ROWS[name], type="link").to_numpy().tolist(),
        "train_l": list(model.losses["train_l"]),
    }


def write_files(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    small = {"hidden": 3, "epochs": 4} | QUIET
    checkpoint = pycito.config_checkpoint(folder / "checkpoint", every=2, keep=9)
    formula = "count ~ ns(a, 2) + scale(b) + g + e(site, dim=2)"
    models = {
        "dnn": pycito.dnn(formula, table(), loss="nbinom", bootstrap=3, checkpoint=checkpoint, **small),
        "objectives": pycito.dnn("~ a + g", table(), loss=_OBJECTIVES, optimizer="adam", **small),
        "cnn": fit_cnn(ensemble=1, data_augmentation="flip"),
        "mmn": fit_mmn(optimizer="sgd", lr_scheduler="reduce_on_plateau", validation=0.2, metrics="rmse"),
    }
    for name, model in models.items():
        model.save(folder / f"{name}.pycito", keep_data=not OWN_ROWS[name])
    for file in (folder / "checkpoint").iterdir():
        if file.stem not in ("data", "epoch-000002"):
            file.unlink()
    expected = {name: results_of(model, name) for name, model in models.items()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in stored_fields().items()]
    FIELDS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if sys.argv[1:] != ["fields"]:
        write_files(HERE / f"version_{current_version()}")
