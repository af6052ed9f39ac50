"""Drawing orders ahead changes neither the orders nor the random stream."""

import numpy as np
import pytest

from pycito.training.step.shuffling import Shuffler


@pytest.mark.parametrize("seed", range(25))
def test_orders_and_stream_are_those_of_one_permutation_per_epoch(seed):
    choices = np.random.default_rng(seed)
    rows = choices.integers(50, size=choices.choice([1, 7, 150, 3000, 20_000]), dtype=np.int32)
    rng, plain = np.random.default_rng(seed), np.random.default_rng(seed)
    shuffler = Shuffler(rows, rng, ahead=int(choices.integers(60)))
    for _ in range(4):
        for _ in range(choices.integers(20)):
            np.testing.assert_array_equal(next(shuffler), plain.permutation(rows))
        shuffler.rewind()
        assert rng.bit_generator.state == plain.bit_generator.state


def test_without_drawing_ahead_others_may_use_the_stream():
    rows, rng, plain = np.arange(9), np.random.default_rng(0), np.random.default_rng(0)
    shuffler = Shuffler(rows, rng, ahead=0)
    for _ in range(5):
        np.testing.assert_array_equal(next(shuffler), plain.permutation(rows))
        assert rng.random() == plain.random()
