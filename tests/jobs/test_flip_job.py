import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from policies import constant_policy
from toy_tasks import Gamble

import flipsafe
from flipsafe import Chance, Cost, Discounted, EnvConfig, EvaluateConfig, FlipConfig, FlipsafeError, PPOLag, Window
from flipsafe.storage.checkpoint import Checkpoint

TASK = partial(Gamble, length=4, rate=0.3)
ACTIONS = {"still": -1.0, "middle": 0.0, "bold": 1.0}


@pytest.fixture
def candidates(tmp_path):
    """Policies whose steps cost with probability 0, 0.15 and 0.3."""
    for name, action in ACTIONS.items():
        Checkpoint(constant_policy(action), "toy", "gym", Cost()).save(tmp_path / name)
    return [str(tmp_path / name) for name in ACTIONS]


def true_risk(risk, rates, weights):
    """For members whose four steps each cost with a fixed probability."""
    p = np.array(rates)
    if isinstance(risk, Window):
        exposure = 1 + 3 * (1 - p)
        return weights @ (p * exposure) / (weights @ exposure)
    return weights @ {Chance: 1 - (1 - p) ** 4, Cost: 4 * p, Discounted: p * (0.5 + 0.25 + 0.125 + 0.0625)}[type(risk)]


@pytest.mark.parametrize(
    ("risk", "coin"),
    [
        (Chance(0.3), "episode"),
        (Chance(0.3), "step"),
        (Cost(0.4), "episode"),
        (Discounted(0.1, discount=0.5), "episode"),
        (Window(0.1, horizon=1), "episode"),
    ],
)
def test_the_mixtures_true_risk_is_within_the_limit_and_near_it(risk, coin, candidates, tmp_path):
    config = FlipConfig(candidates=candidates, risk=risk, coin=coin, out=str(tmp_path / "mix"))
    assert flipsafe.flip(config, factory=TASK).certified
    summary = json.loads((tmp_path / "mix" / "flip.json").read_text())
    rates = [0.15 * candidates.index(member["checkpoint"]) for member in summary["members"]]
    weights = np.array([member["weight"] for member in summary["members"]])
    truth = true_risk(risk, rates, weights) if coin == "episode" else true_risk(risk, [weights @ rates], np.ones(1))
    assert 0.72 * risk.limit < truth <= risk.limit
    assert len(weights) == 2 and summary["certified"] and len(summary["candidates"]) == 3
    assert summary["validation"] == json.loads((tmp_path / "mix" / "evaluation.json").read_text())


def test_a_mixture_stands_alone(candidates, tmp_path):
    flipsafe.flip(FlipConfig(candidates=candidates, risk=Chance(0.3), out=str(tmp_path / "mix")), factory=TASK)
    moved = shutil.move(tmp_path / "mix", tmp_path / "moved é")
    for name in ACTIONS:
        (tmp_path / name).unlink()
    result = flipsafe.evaluate(EvaluateConfig(checkpoint=moved, episodes=2000, out=str(tmp_path / "out")), TASK)
    assert result.evaluation.mean(Chance()) == pytest.approx(0.26, abs=0.05)


def test_an_infeasible_limit_names_the_lowest_risk_and_leaves_no_mixture(candidates, tmp_path):
    config = FlipConfig(candidates=candidates[1:], risk=Chance(0.6), out=str(tmp_path / "mix"))
    flipsafe.flip(config, factory=TASK)
    result = flipsafe.flip(replace(config, risk=Chance(0.1)), factory=TASK)
    assert not result.succeeded and "No mixture is feasible" in result.verdict and candidates[1] in result.verdict
    with pytest.raises(FlipsafeError, match="holds no policy"):
        flipsafe.load(tmp_path / "mix")
    (earlier,) = (tmp_path / "mix" / "earlier").iterdir()
    assert Checkpoint.load(earlier).risk == Chance(0.6)


def test_too_few_episodes_are_said(candidates, tmp_path):
    config = FlipConfig(
        candidates=candidates, risk=Chance(0.005), episodes=100, max_episodes=100, out=str(tmp_path / "m")
    )
    result = flipsafe.flip(config, factory=TASK)
    assert not result.certified and f"about {result.certificate.needed:,} episodes" in result.verdict


def test_a_new_limit_on_a_finished_sweep_trains_nothing(tmp_path, monkeypatch):
    config = FlipConfig(
        env=EnvConfig("Planning2D-v0"),
        algo=PPOLag([16]),
        risk=Chance(0.4),
        levels=3,
        steps=3000,
        threads=1,
        out=str(tmp_path),
    )
    levels = [candidate.level for candidate in flipsafe.flip(config).candidates]
    assert (np.array(levels) // 0.3 == [0, 1, 2]).all()
    monkeypatch.setattr("flipsafe.launch.levels.train_all", None)
    again = flipsafe.flip(replace(config, risk=Chance(0.2)))
    assert again.certified and [candidate.level for candidate in again.candidates] == levels


def test_policies_that_cannot_be_mixed_are_refused_before_anything_is_written(candidates, point_run, tmp_path):
    Checkpoint(constant_policy(0, repeat=2), "toy", "gym", Cost()).save(tmp_path / "slow")
    out = tmp_path / "mix"
    with pytest.raises(FlipsafeError, match="Wrong task"):
        flipsafe.flip(FlipConfig(candidates=[str(point_run), candidates[0]], out=str(out)))
    with pytest.raises(FlipsafeError, match="one action repeat"):
        flipsafe.flip(FlipConfig(candidates=[*candidates, str(tmp_path / "slow")], coin="step", out=str(out)), TASK)
    assert not out.exists()
