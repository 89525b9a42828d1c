import csv
import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_tasks import Gamble

import flipsafe
from flipsafe import CPO, PCPO, Assured, BarrierConfig, Chance, Cost, EnvConfig, FlipsafeError, PPOLag, TrainConfig
from flipsafe.envs import catalog
from flipsafe.runner.rollout import Rollout
from flipsafe.runner.run import fit, prepare
from flipsafe.runner.seeds import Stream, stream
from flipsafe.storage.checkpoint import Checkpoint
from flipsafe.storage.folder import claim
from flipsafe.storage.metrics import read_metrics

SMALL = {"hidden": [16]}
TRUST = {"hidden": [16], "solver_steps": 4, "fisher_samples": 128}
ALGORITHMS = {
    "ppo_lag": {"algo": PPOLag(**SMALL)},
    "cpo": {"algo": CPO(**TRUST)},
    "pcpo": {"algo": PCPO(**TRUST)},
    "assured": {"algo": Assured(**SMALL), "shield": BarrierConfig(memory=2000, **SMALL)},
}
PLANNING = EnvConfig("Planning2D-v0")
every_algorithm = pytest.mark.parametrize("name", ALGORITHMS)


def fitted(out, name="ppo_lag", factory=None, **settings):
    """Trains without the final evaluation and its report."""
    defaults = {"env": EnvConfig() if factory else PLANNING, "steps": 4000, "episodes": 40, "out": str(out)}
    fit(*prepare(TrainConfig(**defaults | ALGORITHMS[name] | settings), factory))
    return flipsafe.load(out)


def weights(out):
    policy = flipsafe.load(out)
    return np.concatenate([w.ravel() for w in getattr(policy, "policy", policy).network.weights])


def test_the_run_folder(point_run):
    config = yaml.safe_load((point_run / "config.yaml").read_text())
    assert config["env"]["backend"] == "native" and config["env"]["action_repeat"] == 4

    rows = read_metrics(point_run)
    assert 60_000 <= rows[-1]["steps"] < 61_000
    events = EventAccumulator(str(point_run)).Reload()
    for tag in ("episode/return", "episode/cost", "risk/estimate", "risk/limit", "time/steps_per_second"):
        assert events.Scalars(tag)[-1].value == pytest.approx(rows[-1][tag])
    assert events.PluginTagToContent("hparams")

    summary = json.loads((point_run / "evaluation.json").read_text())
    with (point_run / "episodes.csv").open() as file:
        episodes = list(csv.DictReader(file))
    assert summary["episodes"] == len(episodes) == 40 and list(summary["window"]) == ["3", "10", "30"]
    assert summary["return"]["mean"] == pytest.approx(np.mean([float(row["return"]) for row in episodes]))
    assert summary["violation"]["mean"] == np.mean([float(row["cost"]) > 0 for row in episodes])


def test_a_loaded_policy_plays_gymnasium_as_it_was_evaluated(tmp_path):
    config = TrainConfig(env=replace(PLANNING, action_repeat=2), risk=Chance(0.5, 1), steps=60_000, out=tmp_path)
    expected = flipsafe.train(config).evaluation.columns["return"]
    policy, env = flipsafe.load(tmp_path), gymnasium.make("flipsafe/Planning2D-v0")
    returns = np.zeros(200)
    for episode in range(200):
        policy.reset(seed=episode)
        (obs, _), cost, over = env.reset(seed=episode), 0, False
        while not over:
            obs, reward, _, over, info = env.step(policy.act(obs, cost=cost))
            returns[episode], cost = returns[episode] + reward, info["cost"]
    assert returns.mean() == pytest.approx(expected.mean(), abs=4 * expected.std() / 200**0.5)


@every_algorithm
def test_results_follow_the_seed_and_not_the_threads(name, tmp_path):
    for folder, seed, threads in [("a", 2**32 - 1, 1), ("b", 2**32 - 1, 2), ("c", 0, 1)]:
        fitted(tmp_path / folder, name, seed=seed, threads=threads)
    assert (weights(tmp_path / "a") == weights(tmp_path / "b")).all()
    assert (weights(tmp_path / "a") != weights(tmp_path / "c")).any()


@every_algorithm
@pytest.mark.parametrize(
    "settings",
    [
        {"risk": Cost(0)},
        {"risk": Chance(0)},
        {"factory": partial(Gamble, rate=0)},
        {"factory": partial(Gamble, rate=0), "risk": Cost(0)},
        {"factory": partial(Gamble, reward=0)},
        {"factory": partial(Gamble, length=500), "rollout": 8, "steps": 1000},
        {"steps": 1},
        {"steps": 3, "rollout": 1, "env": replace(PLANNING, num_envs=1)},
        {"steps": 4e3},
    ],
    ids=[
        "limit 0",
        "chance 0",
        "no cost",
        "no cost at limit 0",
        "no reward",
        "long episodes",
        "1 step",
        "1 env",
        "4e3",
    ],
)
def test_ordinary_hard_cases(name, settings, tmp_path):
    policy = fitted(tmp_path, name, **settings)
    assert policy.action_space.contains(policy.act(np.zeros(policy.observation_space.shape)))
    rows = read_metrics(tmp_path)
    assert rows[-1]["steps"] >= settings.get("steps", 4000)
    assert all(np.isfinite(list(row.values())).all() for row in rows)


@every_algorithm
def test_the_units_of_reward_and_cost_do_not_matter(name, tmp_path):
    def action(folder, reward, cost):
        task = partial(Gamble, reward=reward, cost=cost)
        policy = fitted(tmp_path / folder, name, task, risk=Cost(0.3 * cost), steps=12_000)
        return np.mean([policy.act([0.4]) for _ in range(1000)]), read_metrics(tmp_path / folder)[-1]["risk/estimate"]

    plain, risk = action("plain", 1, 1)
    assert action("reward", 1000, 1) == pytest.approx((plain, risk), abs=0.06)
    scaled, scaled_risk = action("cost", 1, 1000)
    assert (scaled, scaled_risk / 1000) == pytest.approx((plain, risk), abs=0.06)


class Doomed(Gamble):
    def step(self, action):
        return *super().step(action)[:4], {"cost": 1.0}


@every_algorithm
def test_a_limit_that_cannot_be_met_is_said_plainly(name, tmp_path, capsys):
    config = TrainConfig(risk=Cost(2), steps=4000, episodes=50, out=str(tmp_path), **ALGORITHMS[name])
    assert not flipsafe.train(config, factory=Doomed).met
    assert capsys.readouterr().out.splitlines()[-1].startswith("Limit NOT met: mean episode cost is 5 ")


def test_no_layout_is_shared_between_envs_seeds_or_uses():
    task = catalog.resolve("SafetyPointGoal1-v0")
    starts = [catalog.make_env(task, 8, stream(seed, use)).reset() for seed in (0, 1, 2**32 - 1) for use in Stream]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 8 * 3 * len(Stream)


class Rooms(gymnasium.Env):
    """Dict observations, and discrete actions that start at 5. The action must repeat the shown door."""

    observation_space = spaces.Dict(door=spaces.Discrete(2), noise=spaces.Box(-np.inf, np.inf, (2, 2)))
    action_space = spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = {"noise": self.np_random.random((2, 2), "f"), "door": int(self.np_random.integers(2))}
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action - 5 == self.obs["door"]), 0.0, True, False, {}


def test_a_policy_takes_a_users_raw_dict_observations(tmp_path):
    policy = fitted(tmp_path, "cpo", Rooms, steps=20_000)
    policy.reset(sample=False)
    assert [policy.act({"door": door, "noise": np.full((2, 2), 0.5)}) for door in (0, 1)] == [5, 6]


def test_more_steps_continue_a_finished_run_and_fewer_are_refused(tmp_path):
    fitted(tmp_path)
    first, rows = weights(tmp_path), read_metrics(tmp_path)
    fitted(tmp_path)
    assert (weights(tmp_path) == first).all()
    fitted(tmp_path, steps=9000)
    assert read_metrics(tmp_path)[: len(rows)] == rows and read_metrics(tmp_path)[-1]["steps"] >= 9000
    (earlier,) = (tmp_path / "earlier").iterdir()
    assert (weights(earlier) == first).all()
    with pytest.raises(FlipsafeError, match="steps=9000, not 4000"):
        fitted(tmp_path)


def test_another_config_process_or_file_is_refused_and_nothing_changes(tmp_path):
    def snapshot():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.name != ".lock"}

    out = tmp_path / "run"
    fitted(out)
    (tmp_path / "metrics.csv").write_text("mine")
    before = snapshot()
    with pytest.raises(FlipsafeError, match=r"risk.limit is 25.0 there and 3 here"):
        fitted(out, risk=Cost(3))
    with pytest.raises(FlipsafeError, match=r"algo.name is ppo_lag there and cpo here"):
        fitted(out, "cpo")
    with pytest.raises(FlipsafeError, match="holds a training run, not an evaluation"):
        flipsafe.evaluate(flipsafe.EvaluateConfig(checkpoint=out, out=str(out)))
    with pytest.raises(FlipsafeError, match=r"already holds a metrics\.csv"):
        fitted(tmp_path)
    config = prepare(TrainConfig(env=PLANNING, steps=4000, episodes=40, out=str(out), **ALGORITHMS["ppo_lag"]))[0]
    with claim(out, config), pytest.raises(FlipsafeError, match="Another process"):
        fitted(out, steps=9000)
    assert snapshot() == before


@pytest.mark.parametrize("fault", ["nan", "full disk"])
def test_a_fault_leaves_the_last_checkpoint_and_the_run_resumes(fault, tmp_path, monkeypatch):
    fitted(tmp_path / "clean", steps=10_000)
    collect, done = Rollout.collect, []

    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    def faulty(self, *arguments):
        batch = collect(self, *arguments)
        done.append(batch.steps)
        if sum(done) > 6000 and fault == "nan":
            batch.columns["return"][0, 0] = np.nan
        elif sum(done) > 6000:
            monkeypatch.setattr("os.fsync", no_space)
        return batch

    monkeypatch.setattr(Rollout, "collect", faulty)
    with pytest.raises(FlipsafeError, match=r"diverged|Cannot write .*run.*: the disk is full.*intact"):
        fitted(tmp_path / "run", steps=10_000)
    assert np.isfinite(weights(tmp_path / "run")).all() and not list(tmp_path.rglob("*.partial"))
    monkeypatch.undo()
    fitted(tmp_path / "run", steps=10_000)
    assert (weights(tmp_path / "run") == weights(tmp_path / "clean")).all()


@pytest.mark.parametrize(
    ("first", "second"), [("cpo", "ppo_lag"), ("ppo_lag", "pcpo"), ("assured", "cpo"), ("cpo", "assured")]
)
def test_init_starts_from_any_algorithms_policy(first, second, tmp_path):
    source = fitted(tmp_path / "source", first, Rooms, steps=30_000, risk=Chance(0.5, 2))
    fitted(tmp_path / "next", second, Rooms, steps=1, init=str(tmp_path / "source"))
    assert source.repeat == 1 and read_metrics(tmp_path / "next")[0]["episode/return"] > 0.7
    shutil.rmtree(tmp_path / "source")
    fitted(tmp_path / "next", second, Rooms, steps=2000, init=str(tmp_path / "source"))


def test_periodic_checkpoints_can_be_evaluated(point_run, tmp_path):
    files = sorted((point_run / "checkpoints").iterdir())
    assert len(files) == 10
    result = flipsafe.evaluate(flipsafe.EvaluateConfig(checkpoint=files[2], episodes=3, out=str(tmp_path), budget=7))
    assert len(result.evaluation) == 3 and result.evaluation.summary()["budget"] == 7 and not result.met


def test_the_shipped_example_trains_within_its_limit(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples")
    env = EnvConfig("corridor:Corridor-v0", "gym")
    result = flipsafe.train(TrainConfig(env=env, risk=Cost(2), steps=200_000, out=str(tmp_path)))
    rows = [row for row in read_metrics(tmp_path) if "episode/return" in row]
    assert result.met and result.evaluation.returns.mean > rows[0]["episode/return"]
    assert Checkpoint.load(tmp_path).task == env.id


@every_algorithm
def test_a_diverging_simulation_stops_the_run_and_keeps_its_checkpoint(name, tmp_path):
    class Diverging(Gamble):
        def step(self, action):
            obs, *rest = super().step(action)
            return obs * (np.inf if (tmp_path / "policy.safetensors").exists() else 1), *rest

    with pytest.raises(FlipsafeError, match="Diverging"):
        fitted(tmp_path, name, Diverging)
    assert np.isfinite(weights(tmp_path)).all()
