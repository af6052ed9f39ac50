"""The whole cnn() call beside a lean torch loop on the same network: vision.py [--runs N].

The loop has its tensors ready, slices batches without a DataLoader, and uses the fused Adam. It counts with
the better of torch's usual memory layout and channels-last.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import print_machine, print_table, race
from torch import nn

from pycito import cnn, conv, create_architecture, linear, max_pool, simulate_shapes, transfer

BATCH, LR, TRANSFER_EPOCHS = 32, 0.001, 20
SETTINGS = {"optimizer": "adam", "lr": LR, "batchsize": BATCH, "seed": 1, "verbose": False}
# images, channels, size, batch norm, epochs
WORKLOADS = [(2_000, 1, 12, False, 10), (2_000, 1, 28, False, 5), (1_000, 3, 64, True, 2)]
LAYOUTS = {"usual": torch.contiguous_format, "channels-last": torch.channels_last}


def architecture(normalization: bool):
    layers = conv(16, padding=1), max_pool(), conv(32, padding=1), max_pool(), linear(64)
    return create_architecture(*layers, default_normalization={"conv": normalization})


def network(channels: int, size: int, normalization: bool) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((channels, 16), (16, 32)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), *[nn.BatchNorm2d(outputs)] * normalization]
        layers += [nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    head = nn.Flatten(), nn.Linear(32 * (size // 4) ** 2, 64), nn.ReLU(inplace=True), nn.Linear(64, 2)
    return nn.Sequential(*layers, *head)


def frozen_resnet() -> nn.Module:
    import timm

    backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    return nn.Sequential(backbone.eval().requires_grad_(False), nn.Linear(512, 2))


def fit_torch(build: Callable[[], nn.Module], images, labels, epochs: int, layout) -> None:
    model = build().to(memory_format=layout)
    x, y = torch.from_numpy(images).to(memory_format=layout), torch.tensor(labels.cat.codes.to_numpy(int))
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], LR, fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()


def contenders(layers, build, data, epochs: int, layouts=LAYOUTS) -> dict[str, Callable]:
    loops = {name: partial(fit_torch, build, *data, epochs, LAYOUTS[name]) for name in layouts}
    return {"pycito": partial(cnn, *data, layers, epochs=epochs, **SETTINGS), **loops}


def compared(job: str, racers: dict[str, Callable], runs: int) -> list[str]:
    seconds = {name: time for name, (time, _) in race(racers, runs).items()}
    own = seconds.pop("pycito")
    loops = [f"{seconds[name]:.2f} s" if name in seconds else "" for name in LAYOUTS]
    return [job, f"{own:.2f} s", *loops, f"{min(seconds.values()) / own:.2f}x"]


def speeds(runs: int):
    warm_up = contenders(architecture(True), partial(network, 1, 8, True), simulate_shapes(64, 8, seed=1), 1)
    race(warm_up, 1)  # torch imports parts of itself on first use
    for n, channels, size, normalization, epochs in WORKLOADS:
        data = simulate_shapes(n, size, channels, seed=1)
        racers = contenders(
            architecture(normalization), partial(network, channels, size, normalization), data, epochs
        )
        job = f"{n:,} images of {channels} x {size} x {size}{', batch norm' * normalization}, {epochs} epochs"
        yield compared(job, racers, runs)
    frozen_resnet()  # so that neither pays for the import or the download
    layers, data = create_architecture(transfer("resnet18")), simulate_shapes(400, 64, 3, seed=1)
    racers = contenders(layers, frozen_resnet, data, TRANSFER_EPOCHS)
    yield compared(f"Frozen resnet18, 400 images of 3 x 64 x 64, {TRANSFER_EPOCHS} epochs", racers, 1)


def peak_megabytes(folder: str, labels) -> float:
    """Of the process, over one epoch and the predictions."""
    layers = create_architecture(conv(8, stride=2), max_pool(4), linear(16))
    cnn(folder, labels, layers, epochs=1, validation=0.2, **SETTINGS).predict()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def memory(size: int = 96):
    images, labels = simulate_shapes(500, size, 3, seed=1)
    pixels = (255 * images).astype(np.uint8).transpose(0, 2, 3, 1)
    for n in (500, 5_000):
        with tempfile.TemporaryDirectory() as folder:
            for k in range(n):
                Image.fromarray(pixels[k % 500]).save(Path(folder, f"{k}.png"), compress_level=1)
            # A forked child would inherit this process's peak.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
                peak = fresh.submit(peak_megabytes, folder, np.resize(labels.to_numpy(), n)).result()
        yield f"{n:,} of 3 x {size} x {size}", f"{n * images[0].nbytes / 2**20:.0f} MB", f"{peak:.0f} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    print_machine()
    print_table(["Job", "pycito", "torch loop", "torch loop, channels-last", "Lead"], speeds(runs))
    print_table(["PNG files in a folder", "As float32", "Peak memory"], memory())
