"""The parity job, and its test of whole episodes."""

import numpy as np
import pytest

from flipsafe.conf.schema import EnvConfig, ParityConfig
from flipsafe.envs import parity
from flipsafe.errors import FlipsafeError
from flipsafe.jobs.parity import parity as parity_job


def totals(rng, shift=0.0):
    """Skewed totals that depend much more on the start than on the back end."""
    values = 50 * rng.random((12, 1)) + rng.exponential(size=(12, 1 + parity.COPIES))
    return values[:, 1:], values[:, 0] + shift


def test_the_episode_test_keeps_its_level_and_its_standard_error():
    rng = np.random.default_rng(0)
    results = [parity.compare(*totals(rng)) for _ in range(400)]
    assert np.mean([result.p_value < 0.1 for result in results]) == pytest.approx(0.1, abs=0.04)
    spread = np.std([result.native - result.official for result in results])
    assert np.mean([result.error for result in results]) == pytest.approx(spread, rel=0.12)


def test_the_episode_test_sees_a_shift_that_is_small_beside_the_starts():
    assert parity.compare(*totals(np.random.default_rng(0), shift=2)).p_value < parity.SIGNIFICANCE


def test_equal_totals_agree():
    assert parity.compare(np.zeros((4, 8)), np.zeros(4)).p_value == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("SafetyPointGaol1-v0",), "SafetyPointGoal1-v0"),
        (("SafetyAntRun0-v0",), "one back end"),
        (("SafetyPointGoal1-v0", 3), "4 episodes"),
        (("SafetyPointGoal1-v0", 4, 0, "no-such-python"), "could not record"),
    ],
)
def test_bad_input_is_refused(arguments, cause):
    with pytest.raises(FlipsafeError, match=cause):
        parity.check(*arguments)


def test_a_variant_is_refused_rather_than_ignored():
    with pytest.raises(FlipsafeError, match=r"Leave out env\.hazards"):
        parity_job(ParityConfig(env=EnvConfig(hazards=3)))


@pytest.mark.official
def test_a_fresh_trace_agrees_and_a_driver_that_differs_fails():
    def driver(task, episodes, seed):
        returns, costs = np.random.default_rng(seed).normal(size=(2, episodes))
        return returns, costs + 5 * (task.backend == "official")

    result = parity.check("SafetyPointCircle1-v0", episodes=8, driver=driver)
    assert result.free.count > 100 and result.free.obs[-1] < 1e-6
    assert result.failures == ["cost"] and not result.succeeded
