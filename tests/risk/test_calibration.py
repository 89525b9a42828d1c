"""Thresholds for shields whose true risk at each one is known."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from policies import constant_policy, evaluation_of
from toy_tasks import Gamble

import flipsafe
from flipsafe import Chance, Cost, EvaluateConfig, FlipConfig, FlipsafeError
from flipsafe.barrier.calibration import EVENTS, choose_threshold, extrapolate_threshold, with_threshold
from flipsafe.envs import catalog
from flipsafe.policies.barriers import Barrier
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.networks import Mlp
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import NoRisk
from flipsafe.risk.stopping import SPOTLESS, Budget, episodes_to_extrapolate, until_events
from flipsafe.runner.assessment import calibrate
from flipsafe.runner.evaluator import BUDGETS, Evaluator
from flipsafe.storage.checkpoint import Checkpoint

GAMBLE = partial(Gamble, length=1, rate=0.5)


def shield(threshold=0.04):
    """On GAMBLE its three actions earn -1, 0 and 1 at risks of 0, 0.25 and 0.5. It wants the last."""
    policy, danger = constant_policy(1), np.float32([0.001, 0.03, 0.06])
    barrier = Barrier(policy.normaliser, Mlp([np.zeros((1, 3), "f")], [np.log(danger)]), np.float32([[-1], [0], [1]]))
    return Shielded(policy, barrier, threshold)


@pytest.mark.parametrize(("limit", "expected"), [(0.05, -1), (0.4, 0), (0.9, 1)])
def test_calibration_takes_the_laxest_threshold_within_the_limit(limit, expected):
    task = catalog.resolve("toy", factory=GAMBLE)
    assert calibrate(shield(), Chance(limit), Evaluator(task, [Chance(limit)]), 400, 0).act([0.0]) == expected


@pytest.mark.parametrize(("edge", "expected"), [(0.03, 0.028), (0.025, 0.02), (0.06, 0.057), (0.05, 0.04)])
def test_the_last_doubling_is_split_once(edge, expected):
    risk = Chance(0.1)

    def measure(policy, index):
        return evaluation_of(risk, np.full(200, policy.threshold), np.full(200, policy.threshold > edge))

    assert choose_threshold(shield(), risk, measure).threshold == expected


def test_a_small_limit_is_calibrated_on_fewer_episodes_than_its_proof_takes(monkeypatch):
    monkeypatch.setitem(BUDGETS, "gym", Budget(1000, 1000, 10**6))
    played, step = [], Gamble.step
    monkeypatch.setattr(Gamble, "step", lambda *args: played.append(1) or step(*args))
    policy = calibrate(
        shield(), Chance(1e-3), Evaluator(catalog.resolve("toy", factory=GAMBLE), [Chance(1e-3)]), None, 0
    )
    assert policy.act([0.0]) == -1 and len(played) < SPOTLESS * 1000


def extrapolated(limit, truth, seed, returns=np.log, loosen=True):
    """The threshold for 1,000-step native episodes whose risk is `truth(threshold)`, and the episodes that it took."""
    risk, rng, played = Chance(limit), np.random.default_rng(seed), []

    def measure(policy, index):
        most = episodes_to_extrapolate(risk, BUDGETS["native"], 1000)
        charges = rng.random(most) < truth(policy.threshold)
        seen = until_events(
            lambda n: evaluation_of(risk, np.full(n, returns(policy.threshold)), charges[:n]), risk, EVENTS, most
        )
        played.append(len(seen))
        return seen

    return extrapolate_threshold(shield(), risk, measure, loosen).threshold, sum(played)


@pytest.mark.parametrize("power", [1.2, 1.9])
@pytest.mark.parametrize(("limit", "start"), [(1e-3, 1e-4), (1e-3, 3e-2), (1e-4, 1e-4), (1e-4, 1e-3), (1e-5, 1e-4)])
def test_a_small_limit_gets_a_threshold_that_can_be_proved_from_few_episodes(limit, start, power):
    def truth(threshold):
        return start * (threshold / 0.04) ** power

    thresholds, episodes = np.array([extrapolated(limit, truth, seed) for seed in range(12)]).T
    shares = truth(thresholds) / limit
    assert np.quantile(shares, 0.9) < 0.5 and np.median(shares) > 0.03
    assert episodes.mean() < min(12 / limit, 200_000)


def test_a_cliff_does_not_drive_the_threshold_far_below_its_edge():
    assert 0.005 <= extrapolated(1e-3, lambda threshold: 0.25 * (threshold > 0.03), 0)[0] < 0.03


def test_slack_is_spent_only_for_return_and_only_if_allowed():
    assert extrapolated(1e-3, lambda threshold: 0, 0)[0] > 0.04
    assert extrapolated(1e-3, lambda threshold: 0, 0, returns=lambda threshold: 1)[0] == 0.04
    assert extrapolated(1e-3, lambda threshold: 0, 0, loosen=False)[0] == 0.04


@pytest.mark.parametrize(
    ("risk", "episodes"), [(Chance(0.01), None), (Chance(0), None), (Cost(0.001), None), (Chance(1e-4), 1000)]
)
def test_only_a_long_but_possible_proof_of_a_chance_is_extrapolated(risk, episodes):
    assert episodes_to_extrapolate(risk, BUDGETS["native"], 1000, episodes) == 0


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Pages are tested elsewhere."""
    monkeypatch.setattr("flipsafe.report.publish.write_report", lambda *args: None)
    monkeypatch.setattr("flipsafe.jobs.flip.publish_flip", lambda *args: None)

    def save(policy, risk=None):
        Checkpoint(policy, "toy", "gym", risk or Chance(0.4)).save(tmp_path / "saved")
        return str(tmp_path / "saved")

    return save


def test_a_saved_shield_is_recalibrated_set_or_switched_off_and_stays_as_it_was(saved, tmp_path, capsys):
    config = EvaluateConfig(checkpoint=saved(shield()), threads=1, out=str(tmp_path / "out"), episodes=300)
    before = (tmp_path / "saved").read_bytes()
    strict = flipsafe.evaluate(replace(config, threshold="calibrate", risk={"limit": 0.05}), GAMBLE)
    stored = Checkpoint.load(config.out)
    assert strict.met and stored.risk == Chance(0.05) and stored.policy.act([0.0]) == -1
    assert strict.summary()["threshold"] == stored.policy.threshold == 0.02

    assert flipsafe.evaluate(replace(config, threshold=0.1), GAMBLE).evaluation.returns.mean == 1
    off = flipsafe.evaluate(replace(config, threshold=False), GAMBLE)
    assert off.outcome == "broken" and not isinstance(flipsafe.load(config.out), Shielded)
    assert "shield off" in capsys.readouterr().out and off.summary()["threshold"] == "off"

    assert flipsafe.evaluate(config, GAMBLE).evaluation.returns.mean == 0
    assert not (tmp_path / "out" / "policy.safetensors").exists() and (tmp_path / "saved").read_bytes() == before
    assert len(list(tmp_path.glob("out/earlier/*/policy.safetensors"))) == 3


def test_a_threshold_reaches_every_shield_of_a_mixture():
    mixture = Mixture([Mixture([shield(), constant_policy(0)], [0.5, 0.5]), shield(0.5)], [0.5, 0.5])
    assert [getattr(leaf, "threshold", 0) for _, leaf in with_threshold(mixture, 0.2).leaves()] == [0.2, 0, 0.2]
    assert not any(isinstance(leaf, Shielded) for _, leaf in with_threshold(mixture, None).leaves())


@pytest.mark.parametrize(
    ("policy", "risk", "threshold", "cause"),
    [
        (constant_policy(0), None, "off", "has no shield"),
        (Mixture([shield()], [1.0]), None, "calibrate", "is a mixture"),
        (shield(), NoRisk(), "calibrate", "needs a limit"),
        (shield(), None, "on", "off or calibrate"),
        (shield(), None, True, "off or calibrate"),
        (shield(), None, 0, "out of range"),
    ],
)
def test_a_threshold_that_cannot_be_set_is_refused(policy, risk, threshold, cause, saved, tmp_path):
    config = EvaluateConfig(checkpoint=saved(policy, risk), threshold=threshold, out=str(tmp_path / "out"))
    with pytest.raises(FlipsafeError, match=cause):
        flipsafe.evaluate(config, GAMBLE)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("own", [0.01, 0.16])
def test_flip_mixes_one_shield_at_two_thresholds(own, saved, tmp_path):
    config = FlipConfig(candidates=[saved(shield(own))], risk=Chance(0.15), threads=1, out=str(tmp_path / "mix"))
    result = flipsafe.flip(config, GAMBLE)
    mixture, summary = flipsafe.load(config.out), json.loads((tmp_path / "mix" / "flip.json").read_text())
    truth = sum(weight * (leaf.act([0.0])[0] + 1) / 4 for weight, leaf in mixture.leaves())
    assert result.certified and 0.11 < truth <= 0.15 and "at a threshold of 0.0" in result.gain
    assert [member["threshold"] for member in summary["members"]] == [leaf.threshold for leaf in mixture.members]
