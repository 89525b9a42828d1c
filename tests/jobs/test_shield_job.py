"""Shields around each algorithm and around a saved policy, on the pendulum, which tempts a policy to fall."""

from dataclasses import replace

import numpy as np
import pytest
from policies import constant_policy

import flipsafe
from flipsafe import CPO, PCPO, PPO, BarrierConfig, Chance, EnvConfig, Fixed, PPOLag, TrainConfig
from flipsafe.envs import catalog
from flipsafe.runner.assessment import assess
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.run import fit, prepare
from flipsafe.storage.metrics import read_metrics

PENDULUM = EnvConfig("SafePendulum-v0")
TRUST = {"hidden": [16], "solver_steps": 4, "fisher_samples": 256}
SHIELDED = TrainConfig(PENDULUM, risk=Chance(0.05), shield=BarrierConfig([48, 48]), steps=1e5, episodes=400)


def trained(config, out):
    fit(*prepare(replace(config, out=str(out))))
    return flipsafe.load(out)


def falls(policy):
    return (
        Evaluator(catalog.resolve(PENDULUM.id), [Chance()]).play(policy, 500, np.random.SeedSequence(0)).mean(Chance())
    )


@pytest.mark.parametrize("algo", [PPOLag([16]), CPO(**TRUST), PCPO(**TRUST)], ids=lambda algo: algo.name)
def test_a_shield_keeps_the_limit_and_logs_its_work(algo, tmp_path):
    assert falls(trained(replace(SHIELDED, algo=algo), tmp_path)) <= 0.05
    rows = read_metrics(tmp_path)
    assert max(row["barrier/interventions"] for row in rows) > 0 and rows[-1]["risk/total_cost"] > 0


def test_calibration_shows_its_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("flipsafe.report.console.LOG_SECONDS", -1)
    monkeypatch.setattr("flipsafe.jobs.train.publish", lambda result: None)
    flipsafe.train(replace(SHIELDED, steps=500, episodes=4, out=str(tmp_path)))
    titles = dict.fromkeys(line.split()[0] for line in capsys.readouterr().err.splitlines())
    assert list(titles) == ["Training", "Calibrating", "Evaluating"]


def test_the_bar_of_a_long_proof_is_not_full_from_the_start(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("flipsafe.report.console.LOG_SECONDS", -1)
    evaluator = Evaluator(catalog.resolve("Planning2D-v0"), [Chance(1e-4)])
    assess(constant_policy([1, 0.6], 2), Chance(1e-4), "", evaluator, None, np.random.SeedSequence(0), tmp_path, False)
    assert "of 45,000 episodes" in capsys.readouterr().err.splitlines()[0]


def test_the_shield_and_not_the_learner_is_what_keeps_the_limit(tmp_path):
    """PPO ignores the risk, and leans until it falls."""
    config = replace(SHIELDED, algo=PPO([16]))
    assert falls(trained(config, tmp_path / "shielded")) <= 0.05
    assert falls(trained(replace(config, shield=TrainConfig().shield), tmp_path / "control")) > 0.2


def test_a_shield_fitted_to_a_saved_policy_leaves_it_as_it_was(tmp_path):
    reckless = trained(TrainConfig(PENDULUM, algo=PPOLag([16]), steps=2000), tmp_path / "reckless")
    shielded = trained(replace(SHIELDED, algo=Fixed(), init=str(tmp_path / "reckless")), tmp_path / "shielded")
    assert falls(reckless) > 0.9 and falls(shielded) <= 0.05
    assert all(map(np.array_equal, reckless.network.weights, shielded.policy.network.weights))
