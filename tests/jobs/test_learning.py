"""What a run ends with: a policy that has learnt, and the better of its checkpoints."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from small_runs import no_pages  # noqa: F401
from toy_tasks import Gamble

import flipsafe
from flipsafe import BarrierConfig, Cost, EnvConfig, TrainConfig
from flipsafe.algos import AlgoConfig, Algorithm, PPOLag
from flipsafe.runner.selection import rivals


def test_the_defaults_learn_a_safety_gymnasium_task(tmp_path):
    result = flipsafe.train(TrainConfig(risk=Cost(15), steps=1e6, episodes=200, threads=1, out=str(tmp_path)))
    # A random policy earns about 0, and one that ignores the hazards costs about 50.
    assert result.evaluation.returns.mean > 12 and result.evaluation.mean(result.risk) < 20


class Scripted(Algorithm):
    """Holds one action for the first 60% of training, and then another."""

    saved = ("inner", "action")

    def __init__(self, inner, actions):
        self.inner, self.actions, self.action = inner, actions, actions[0]

    def policy(self):
        policy = self.inner.policy()
        policy.network.weights[-1][:], policy.network.biases[-1][:], policy.log_std[:] = 0, self.action, -9
        return policy

    def update(self, batch, progress):
        self.action = self.actions[progress > 0.6]
        return {"risk/estimate": 5 * batch.columns["cost"].mean()}


@dataclass
class Script(AlgoConfig):
    early: float = 0.0
    late: float = 0.0

    def build(self, problem, rng):
        inner = PPOLag([2], lr=1.0, trace=0.9, margin=0.0).build(problem, rng)
        return Scripted(inner, (self.early, self.late))


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        (Script(early=0.0, late=1.0), 0.0),
        (Script(early=0.0, late=-1.0), 0.0),
        (Script(early=-1.0, late=0.0), 0.0),
        (Script(early=1.0, late=-1.0), -1.0),
        (Script(early=0.0, late=1.0, keep_best=False), 1.0),
    ],
    ids=["ends over the limit", "collapses", "improves", "was over the limit", "switched off"],
)
def test_an_earlier_policy_is_kept_only_if_it_is_the_better(script, kept, tmp_path, monkeypatch):
    monkeypatch.setattr("flipsafe.runner.selection.ENOUGH_EPISODES", 300)
    # Actions of -1, 0 and 1 cost 0, 0.5 and 1.
    config = TrainConfig(EnvConfig(num_envs=16), algo=script, risk=Cost(0.7), steps=4000, rollout=10, episodes=2)
    flipsafe.train(replace(config, threads=1, out=str(tmp_path)), factory=Gamble)
    assert flipsafe.load(tmp_path).act([0.0]) == pytest.approx(kept, abs=0.01)
    last = max((tmp_path / "checkpoints").iterdir())
    assert flipsafe.load(last).act([0.0]) == pytest.approx(script.late, abs=0.01)
    assert ("did better" in (tmp_path / "finished.json").read_text()) == (kept != script.late)


def test_a_shielded_run_that_collapses_keeps_its_latest_good_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("flipsafe.runner.selection.ENOUGH_EPISODES", 300)
    shield = BarrierConfig([2], grid=0, threshold=1.0)
    config = TrainConfig(EnvConfig(num_envs=16), algo=Script(early=1.0, late=-1.0), risk=Cost(5), shield=shield)
    flipsafe.train(replace(config, steps=4000, rollout=10, episodes=2, threads=1, out=str(tmp_path)), factory=Gamble)
    assert flipsafe.load(tmp_path).policy.act([0.0]) == pytest.approx(1, abs=0.01)
    assert "step 2,400 did better" in (tmp_path / "finished.json").read_text()


def test_a_run_that_ends_well_plays_no_further_episodes_unless_its_estimate_is_noisy():
    noise = np.random.default_rng(0).normal(size=(2, 400))
    rows = [
        {"steps": t + 1, "episode/return": min(t, 100) + noise[0, t], "risk/estimate": 22 + noise[1, t]}
        for t in range(400)
    ]
    assert rivals(rows, range(40, 401, 40), Cost(25), 0.12) == []
    assert rivals([*rows[:370], rows[370] | {"risk/estimate": 35}, *rows[371:]], [360], Cost(25), 0.12) == [360]
    assert 360 in rivals([*rows[:-1], rows[-1] | {"episode/return": 70}], [360], Cost(25), 0.12)
    rows[-1]["risk/aim"] = 17  # a widened margin
    assert len(rivals(rows, range(40, 401, 40), Cost(25), 0.12)) == 9
