import json
import re
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from policies import Roads, constant_policy
from toy_tasks import Gamble

import flipsafe
from flipsafe import Chance, Cost, Discounted, EnvConfig, EvaluateConfig, FlipConfig, FlipsafeError, PPOLag, Window
from flipsafe.risk.measures import NoRisk
from flipsafe.storage.checkpoint import Checkpoint

TASK = partial(Gamble, length=4, rate=0.3)
DECLARED = EnvConfig(max_episode_cost=4, horizon=4)
ACTIONS = {"still": -1.0, "middle": 0.0, "bold": 1.0}


@pytest.fixture
def candidates(tmp_path):
    """Policies whose steps cost with probability 0, 0.15 and 0.3."""
    for name, action in ACTIONS.items():
        Checkpoint(constant_policy(action), "toy", "gym", Cost()).save(tmp_path / name)
    return [str(tmp_path / name) for name in ACTIONS]


@pytest.fixture
def no_pages(monkeypatch):
    """They take most of a small flip's time. The tests without this draw each kind."""
    monkeypatch.setattr("flipsafe.jobs.flip.publish_flip", lambda result: None)
    monkeypatch.setattr("flipsafe.jobs.evaluate.publish", lambda result, video: None)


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
    config = FlipConfig(DECLARED, threads=1, candidates=candidates, risk=risk, coin=coin, out=str(tmp_path / "mix"))
    assert flipsafe.flip(config, factory=TASK).certified
    summary = json.loads((tmp_path / "mix" / "flip.json").read_text())
    rates = [0.15 * candidates.index(member["checkpoint"]) for member in summary["members"]]
    weights = np.array([member["weight"] for member in summary["members"]])
    truth = true_risk(risk, rates, weights) if coin == "episode" else true_risk(risk, [weights @ rates], np.ones(1))
    assert 0.72 * risk.limit < truth <= risk.limit
    assert len(weights) == 2 and summary["certified"] and len(summary["candidates"]) == 3
    (limit,) = summary["validation"]["limits"]
    assert limit["mean"] <= limit["high"] <= risk.limit and summary["validation"]["outcome"] == "met"
    assert summary["validation"] == json.loads((tmp_path / "mix" / "evaluation.json").read_text())


def test_a_mixture_stands_alone(candidates, tmp_path, no_pages):
    flipsafe.flip(FlipConfig(candidates=candidates, risk=Chance(0.3), out=str(tmp_path / "mix")), factory=TASK)
    moved = shutil.move(tmp_path / "mix", tmp_path / "moved é")
    for name in ACTIONS:
        (tmp_path / name).unlink()
    result = flipsafe.evaluate(EvaluateConfig(checkpoint=moved, episodes=2000, out=str(tmp_path / "out")), TASK)
    assert result.evaluation.mean(Chance()) == pytest.approx(0.26, abs=0.05)


def test_an_infeasible_limit_names_the_lowest_risk_and_leaves_no_mixture(candidates, tmp_path):
    config = FlipConfig(candidates=candidates[1:], risk=Chance(0.6), out=str(tmp_path / "mix"))
    flipsafe.flip(config, factory=TASK)
    (tmp_path / "mix" / "flip.json").write_text('{"task": "to')
    result = flipsafe.flip(replace(config, risk=Chance(0.1)), factory=TASK)
    assert not result.succeeded and "No mixture is feasible" in result.verdict and candidates[1] in result.verdict
    with pytest.raises(FlipsafeError, match="holds no policy"):
        flipsafe.load(tmp_path / "mix")
    (earlier,) = (tmp_path / "mix" / "earlier").iterdir()
    assert Checkpoint.load(earlier).risk == Chance(0.6)


def test_too_few_episodes_are_said_and_the_advice_works(candidates, tmp_path, no_pages):
    config = FlipConfig(
        candidates=candidates, risk=Chance(0.005), episodes=100, max_episodes=100, out=str(tmp_path / "m")
    )
    result = flipsafe.flip(config, factory=TASK)
    assert not result.succeeded
    key, value = re.search(r"(\w+)=(\d+)", result.verdict).groups()
    assert flipsafe.flip(replace(config, **{key: int(value)}), factory=TASK).certified


def test_without_a_cap_the_mixture_is_saved_but_not_certified(candidates, tmp_path, capsys):
    result = flipsafe.flip(FlipConfig(candidates=candidates, risk=Cost(0.8), threads=1, out=str(tmp_path / "m")), TASK)
    summary = json.loads((tmp_path / "m" / "flip.json").read_text())
    assert result.succeeded and not summary["certified"] and summary["certificate"]["bound"] is None
    assert "no proof" in summary["verdict"] and "env.max_episode_cost" in summary["verdict"]
    assert not re.search(r"\bmet\b|Certified", capsys.readouterr().out)
    assert len(flipsafe.load(tmp_path / "m").members) == 2


def test_functions_are_mixed_under_two_limits_near_the_known_optimum(tmp_path):
    """Each road pays 1 and has a cost of its own, so the best mixture takes each as often as its limit allows."""
    roads = [lambda obs: 0, lambda obs: 1, lambda obs: 2]
    risk = Cost(limits={"mud": 0.4, "ice": 0.3})
    config = FlipConfig(EnvConfig(max_episode_cost=1), threads=1, candidates=roads, risk=risk, out=str(tmp_path))
    result = flipsafe.flip(config, Roads)
    weights = result.certificate.weights
    assert result.certified and 0.36 < weights[1] <= 0.4 and 0.27 < weights[2] <= 0.3
    assert "for mud is at most 0.4 and" in result.verdict
    again = EvaluateConfig(checkpoint=tmp_path, functions=roads, episodes=200, threads=1, out=str(tmp_path / "again"))
    assert [finding.risk.part for finding in flipsafe.evaluate(again, Roads).findings] == ["mud", "ice"]


def test_a_new_limit_on_a_finished_sweep_trains_nothing(tmp_path, monkeypatch, no_pages):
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
    with pytest.raises(FlipsafeError, match="risk=none"):
        flipsafe.flip(FlipConfig(candidates=candidates, risk=NoRisk(), out=str(out)), TASK)
    with pytest.raises(FlipsafeError, match=r"no cost named .snow.*mud"):
        flipsafe.flip(FlipConfig(risk=Cost(limits={"snow": 1}), out=str(out)), Roads)
    assert not out.exists()


def test_an_onnx_model_and_a_function_are_mixed_and_every_report_names_the_variant(tmp_path, capsys):
    onnx = pytest.importorskip("onnx")
    graph = "drive (float[N, 60] x) => (float[N, 2] y) { y = MatMul(x, w) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((60, 2), 0.1, "f"), "w"))
    onnx.save(model, tmp_path / "drive.onnx")
    given, env = [str(tmp_path / "drive.onnx"), lambda obs: np.zeros(2)], EnvConfig(horizon=4, hazards=3)
    keys = {"episodes": 40, "threads": 1, "risk": Chance(0.5)}
    assert flipsafe.flip(FlipConfig(env, candidates=given, out=str(tmp_path / "mix"), **keys)).certified
    # The mixture carries its variant along.
    flipsafe.evaluate(EvaluateConfig(checkpoint=tmp_path / "mix", functions=given[1:], out=str(tmp_path / "e"), **keys))
    assert flipsafe.compare(flipsafe.CompareConfig(str(tmp_path))).runs

    name = "SafetyPointGoal1-v0 (horizon=4, hazards=3)"
    files = "mix/flip.json", "e/evaluation.json", "compare/summary.csv", "compare/table.tex"
    for path in (*(tmp_path / file for file in files), *tmp_path.glob("*/report.html")):
        assert name in path.read_text(), path
    assert capsys.readouterr().out.count(name) >= 3


def test_a_candidate_far_over_a_small_limit_gets_few_episodes(candidates, tmp_path, monkeypatch, no_pages):
    monkeypatch.setattr("flipsafe.jobs.flip.WORTH_A_TRIAL", 1500)
    config = FlipConfig(
        candidates=candidates[::2], risk=Chance(0.02), max_episodes=400, threads=1, out=str(tmp_path / "m")
    )
    assert [len(candidate.evaluation) for candidate in flipsafe.flip(config, TASK).candidates] == [1500, 1000]
