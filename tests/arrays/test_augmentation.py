import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import stats

from pycito.arrays import read_augmentation
from pycito.errors import ArgumentError, ArgumentTypeError


def augmented(steps, batch, seed=0):
    return read_augmentation(steps)(batch, np.random.default_rng(seed))


def closure(sample, moves):
    """Everything of the sample's shape that the moves can reach."""
    reached, waiting = {}, [sample]
    while waiting:
        found = waiting.pop()
        if reached.setdefault((found.shape, found.tobytes()), found) is found:
            waiting += [move(found) for move in moves]
    return {values for shape, values in reached if shape == sample.shape}


def draw_from_all(batch):
    return batch + torch.rand(()) + np.random.random() + random.random()  # noqa: NPY002


@pytest.mark.parametrize(
    ("step", "spatial", "count"),
    [
        ("flip", (5,), 2),
        ("flip", (3, 4), 4),
        ("flip", (2, 3, 4), 8),
        ("rotate90", (3, 3), 4),
        ("rotate90", (3, 4), 2),
        ("rotate90", (3, 3, 3), 24),
        ("rotate90", (2, 3, 3), 8),
        ("rotate90", (2, 3, 4), 4),
    ],
)
def test_each_sample_gets_any_move_equally_often(step, spatial, count):
    sample = np.arange(2.0 * np.prod(spatial)).reshape(2, *spatial)
    axes = range(1, sample.ndim)
    flips = [lambda x, a=a: np.flip(x, a) for a in axes]
    turns = [lambda x, a=a, b=b: np.rot90(x, 1, (a, b)) for a in axes for b in axes if a < b]
    seen = Counter(row.tobytes() for row in augmented(step, torch.tensor(np.stack([sample] * 1000))).numpy())
    assert set(seen) == closure(sample, flips if step == "flip" else turns)
    assert len(seen) == count
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


def test_samples_stay_in_their_rows():
    batch = torch.arange(50.0).view(-1, 1, 1, 1).expand(-1, 2, 4, 4)
    assert torch.equal(augmented(["rotate90", "flip"], batch), batch)


def test_noise_is_normal_with_sd_one_hundredth():
    noise = augmented("noise", torch.ones(50, 1, 100)) - 1
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.01).cdf).pvalue > 0.001


def test_the_seed_alone_decides_even_on_several_threads():
    def global_state():
        return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))  # noqa: NPY002

    batch = torch.arange(128.0).view(8, 1, 4, 4)
    before, state = batch.clone(), global_state()
    steps = [torch.Tensor.neg_, "rotate90", "flip", "noise", draw_from_all]
    alone = torch.stack([augmented(steps, batch, seed) for seed in range(40)])
    with ThreadPoolExecutor(4) as pool:
        together = torch.stack(list(pool.map(lambda seed: augmented(steps, batch, seed), range(40))))
    assert torch.equal(alone, together)
    assert len(alone.unique(dim=0)) == 40
    assert torch.equal(batch, before)
    assert global_state() == state


def test_reading():
    assert read_augmentation(None) is read_augmentation([]) is None
    augmentation = read_augmentation(["flip", torch.abs])
    assert pickle.loads(pickle.dumps(augmentation)) == augmentation
    with pytest.raises(ArgumentError, match="Did you mean 'rotate90'"):
        read_augmentation("rotate")
    with pytest.raises(ArgumentTypeError, match="not True"):
        read_augmentation(True)
    with pytest.raises(ArgumentError, match="2 or 3 spatial axes"):
        read_augmentation("rotate90").check((3, 40))
    with pytest.raises(ArgumentError, match="must keep the shape"):
        augmented(lambda x: x[..., 1:], torch.ones(2, 1, 4))
