"""A quick run of the generator of calls. benchmarks/calls.py is the long one."""

import inspect

import pytest

import pycito
from tests.calls import Case, keywords_of_methods, outcomes, public

SEEDS, SHARE = range(26), 0.45


@pytest.fixture(scope="module")
def found():
    return [outcome for seed in SEEDS for outcome in outcomes(seed, SHARE)]


def test_nothing_but_a_cito_error_is_raised(found):
    faults = [str(outcome) for outcome in found if outcome.fault]
    assert not faults, "\n".join(faults)


def test_most_calls_succeed_and_each_method_at_least_once(found):
    succeeded = [outcome.call.partition("(")[0] for outcome in found if outcome.succeeded]
    assert len(succeeded) > 0.75 * len(found)
    assert succeeded.count("fit") > 0.8 * len(SEEDS)
    assert set(keywords_of_methods(Case(0))) <= set(succeeded)


def test_the_generator_knows_every_public_method():
    kinds = pycito.CitoDNN, pycito.CitoCNN, pycito.CitoMMN
    methods = {name for kind in kinds for name in public(kind, inspect.isfunction)}
    assert methods == {*keywords_of_methods(Case(0)), "save"}
