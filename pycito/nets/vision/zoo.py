"""Published networks by name, without their classifiers, and weights from files."""

from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from pycito.checks import suggest
from pycito.errors import ArgumentError, StorageError
from pycito.extras import require
from pycito.nets.vision.steps import Shape

# The tags are pinned, so that a new default in timm changes no result.
CITO_NAMES = {
    "inception_v3": "inception_v3.tv_in1k",
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    **{f"resnet{depth}": f"resnet{depth}.a1_in1k" for depth in (18, 34, 50)},
    **{name: f"{name}.a1h_in1k" for name in ("resnet101", "resnet152", "resnext50_32x4d")},
    "resnext101_32x8d": "resnext101_32x8d.tv_in1k",
    **{f"vgg{depth}{bn}": f"vgg{depth}{bn}.tv_in1k" for depth in (11, 13, 16, 19) for bn in ("", "_bn")},
    "wide_resnet50_2": "wide_resnet50_2.racm_in1k",
    "wide_resnet101_2": "wide_resnet101_2.tv_in1k",
}
_ALEXNET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "classifier": "classifier.6"}
_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


def _timm() -> ModuleType:
    return require("timm", "vision", "transfer()")


def timm_name(name: str) -> str:
    full = CITO_NAMES.get(name, name.removeprefix("timm/"))
    model, _, tag = full.partition(".")
    if not _timm().is_model(model):
        known = ["alexnet", *CITO_NAMES]
        raise ArgumentError(
            f"transfer() knows no network {name!r}.{suggest(name, known)} "
            f"Choose from {', '.join(known)}, or from timm.list_models()."
        )
    if tag and full not in (tagged := _timm().list_pretrained(f"{model}.*")):
        raise ArgumentError(f"timm has no weights {name!r}. It has: {', '.join(tagged) or 'none'}.")
    return full


def configuration(name: str) -> dict[str, Any]:
    """Has the `mean` and `std` of the training images, and the name of the `classifier`."""
    if name == "alexnet":
        return _ALEXNET
    models = _timm().models
    return (models.get_pretrained_cfg(timm_name(name)) or models.PretrainedCfg()).to_dict()


def create(name: str, sizes: Shape, download: bool = False) -> nn.Module:
    """Draws from torch's global generator."""
    if name == "alexnet":
        models = require("torchvision.models", "vision", "transfer()")
        network = models.alexnet(weights="IMAGENET1K_V1" if download else None)
        network.classifier[-1] = nn.Identity()
        return network
    size = {"img_size": sizes} if configuration(name).get("fixed_input_size") else {}
    return _timm().create_model(timm_name(name), pretrained=download, num_classes=0, **size)


def load_weights(network: nn.Module, location: str, name: str | None) -> None:
    """Refuses weights that fit only in part. Those of a named network's classifier may be left over."""
    path = _weights_file(Path(location).expanduser())
    try:
        safe = path.suffix == ".safetensors"
        state: Any = load_file(path) if safe else torch.load(path, map_location="cpu", weights_only=True)
        missing, surplus = network.load_state_dict(state.get("state_dict", state), strict=False)
    except Exception as error:
        cause = str(error)[:300]
        raise StorageError(f"{str(path)!r} is not a state dict that fits this network: {cause}") from error
    heads = configuration(name).get("classifier", ()) if name else ()
    surplus = [key for key in surplus if not key.startswith(heads) and not key.startswith("AuxLogits.")]
    if missing or surplus:
        raise StorageError(
            f"The weights in {str(path)!r} belong to another network. "
            f"Missing: {missing[:3]}; left over: {surplus[:3]}."
        )


def _weights_file(path: Path) -> Path:
    if path.is_file():
        return path
    for suffix in _SUFFIXES:
        files = sorted(path.glob(f"[!.]*{suffix}"))
        if len(files) > 1:
            example = files[0].name
            raise StorageError(f"{str(path)!r} has several {suffix} files. Name one, such as {example!r}.")
        if files:
            return files[0]
    raise StorageError(
        f"pretrained={str(path)!r} is neither a file nor a folder with a {', '.join(_SUFFIXES)} file."
    )
