"""What `evaluate` says, by which measure, and what it keeps. Pages are tested elsewhere, so none is drawn here."""

import json
import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from policies import Roads, constant_policy
from toy_tasks import Gamble

import flipsafe
from flipsafe import Chance, Cost, EnvConfig, EvaluateConfig, FlipsafeError
from flipsafe.envs import catalog
from flipsafe.risk.measures import NoRisk, Risk
from flipsafe.risk.stopping import Budget
from flipsafe.runner.callbacks import Callback
from flipsafe.runner.evaluator import BUDGETS, Evaluator
from flipsafe.runner.opening import task_for
from flipsafe.storage.checkpoint import Checkpoint


def gamble():
    """Under the stored policy, an episode costs 1 with probability 0.1."""
    return Gamble(length=1, rate=0.2)


@dataclass
class Squared(Risk):
    limit: float = 1.0
    most: float = np.inf

    def charge(self, history):
        return 4 * history.cost**2

    def cap(self, extent):
        return self.most


class Told(Callback):
    def __init__(self):
        self.steps = []

    def on_evaluation(self, event):
        self.steps.append(event.steps)


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    for name in ("publish", "write_report", "publish_comparison"):
        monkeypatch.setattr(f"flipsafe.jobs.evaluate.{name}", lambda *args: None)

    def run(stored=None, factory=gamble, out="out", **keys):
        Checkpoint(constant_policy(0), "gamble", "gym", stored or Cost(0.5)).save(tmp_path / "policy")
        keys = {"checkpoint": tmp_path / "policy", "threads": 1} | keys
        return flipsafe.evaluate(EvaluateConfig(out=str(tmp_path / out), **keys), factory)

    return run


def test_a_mean_cost_is_proved_only_under_a_declared_cap(evaluate):
    result = evaluate()
    stored = json.loads((result.out / "evaluation.json").read_text())
    assert not result.met and stored["cost"]["high"] is None and stored["discounted"]["high"] < 2
    assert (
        re.search("within the limit.*no proof.*env.max_episode_cost", stored["verdict"]) and "met" not in result.verdict
    )
    assert evaluate(env=EnvConfig(max_episode_cost=1)).met
    assert not evaluate(env=EnvConfig(max_episode_cost=5000), episodes=1000).met
    with pytest.raises(FlipsafeError, match="max_episode_cost"):
        evaluate(env=EnvConfig(max_episode_cost=0.5))
    assert len(list(result.out.glob("earlier/*/evaluation.json"))) == 2 and (result.out / "evaluation.json").exists()


def test_play_goes_on_until_the_verdict_is_decided_and_the_advice_works(evaluate):
    result = evaluate(Chance(0.115))
    assert result.met and 1000 < len(result.evaluation) <= 50_000
    short = evaluate(Chance(0.2), episodes=20)
    assert evaluate(Chance(0.2), episodes=int(re.search(r"episodes=(\d+)", short.verdict)[1])).met


def test_one_episode_has_no_nan(evaluate):
    result = evaluate(episodes=1)
    assert (
        result.summary()["return"]["low"] is None
        and "nan" not in result.verdict
        and "1 fresh episode." in result.verdict
    )


def test_long_episodes_are_fewer(evaluate, monkeypatch):
    monkeypatch.setitem(BUDGETS, "gym", Budget(3000, 3000, 3000))
    result = evaluate(factory=partial(Gamble, length=300), env=EnvConfig(num_envs=2))
    assert len(result.evaluation) == 10


def test_a_longer_evaluation_continues_a_shorter_one_with_any_threads():
    task = catalog.resolve("Planning2D-v0")
    env = catalog.make_env(task, 1, np.random.SeedSequence(0))
    policy = replace(constant_policy([0.5, 0.4], env.observation_space.shape[0]), action_space=env.action_space)
    with Evaluator(task, [Cost()]).series(policy, np.random.SeedSequence(3)) as first:
        short, long = first(1000).columns["return"], first(2000).columns["return"]
    whole = Evaluator(task, [Cost()], threads=2).play(policy, 2000, np.random.SeedSequence(3)).columns["return"]
    assert (long[:1000] == short).all() and (long == whole).all() and len(set(whole)) == 2000


def test_another_limit_or_measure(evaluate):
    assert evaluate(Chance(0.5, budget=0.5), risk={"limit": 0.01}).risk == Chance(0.01, budget=0.5)
    assert evaluate(risk=Chance(0.01)).outcome == "broken"
    assert evaluate(NoRisk()).outcome == "no limit"
    assert evaluate(Chance(0.1), budget=3, out="other").outcome == "other budget"
    for risk, cause in (
        ({"budget": 1}, "risk.budget"),
        ({"limit": "low"}, "a number"),
        ({"limit": -1}, "out of range"),
    ):
        with pytest.raises(FlipsafeError, match=cause):
            evaluate(risk=risk)


def test_an_own_measure_must_be_given_again_and_is_held_to_its_cap(evaluate):
    # With the stored keys, since the name alone would judge by the class's defaults.
    advice = evaluate(Squared(0.25, 4.0), episodes=10).verdict
    assert advice.endswith(f"add: risk={Squared.name} risk.limit=0.25 risk.most=4.0")
    with pytest.raises(FlipsafeError, match=r"risk.limit=2 risk.most=4.0 'risk.limits=\{mud:0.5\}'$"):
        evaluate(Squared(most=4.0, limits={"mud": 0.5}), risk={"limit": 2})
    assert "cap(extent)" in evaluate(Squared(), risk=Squared()).verdict
    result = evaluate(Squared(), risk=Squared(most=4))
    assert result.met and result.findings[0].interval.mean == pytest.approx(4 * result.evaluation.mean(Cost()))
    with pytest.raises(FlipsafeError, match="its cap is 3"):
        evaluate(risk=Squared(most=3))


def test_a_function_and_its_named_costs(evaluate):
    keys = {"checkpoint": lambda obs: 1, "factory": Roads, "env": EnvConfig(max_episode_cost=1)}
    result = evaluate(risk=Chance(limits={"mud": 0.5, "ice": 0.01}), **keys)
    assert result.outcome == "broken" and [finding.outcome for finding in result.findings] == ["broken", "met"]
    assert {name: cost["mean"] for name, cost in result.summary()["costs"].items()} == {"mud": 1, "ice": 0}
    with pytest.raises(FlipsafeError, match=r"no cost named 'snow'.*mud"):
        evaluate(risk=Cost(limits={"snow": 1}), out="never", **keys)
    assert not result.out.with_name("never").exists()


def test_a_folder_of_checkpoints_in_order_and_again_when_it_has_grown(evaluate, tmp_path):
    (folder := tmp_path / "checkpoints").mkdir()
    told = Told()
    for steps in (900, 10_000):
        Checkpoint(constant_policy(steps / 10_000), "gamble", "gym", Cost()).save(folder / f"step-{steps}.safetensors")
        results = evaluate(checkpoint=folder, episodes=steps // 100, callbacks=[told])
    assert [result.evaluation.returns.mean for result in results] == pytest.approx([0.09, 1])
    assert told.steps == [900, 900, 10_000]
    assert len(list(tmp_path.glob("out/earlier/*/1-step-900/evaluation.json"))) == 1


def test_the_stored_variant_is_the_default_and_its_cap_goes_with_it():
    stored = Checkpoint(None, "SafetyPointGoal1-v0", "native", Cost(), {"hazards": 3, "horizon": 50})
    assert task_for([stored], EnvConfig(hazards=5), None).variant == {"hazards": 5, "horizon": 50}
    assert task_for([stored], EnvConfig("SafetyPointGoal2-v0"), None).variant == {}
    with pytest.raises(FlipsafeError, match="for both"):
        task_for([stored, replace(stored, variant={})], EnvConfig(), None)
    own = Checkpoint(None, "gamble", "gym", Cost(), max_episode_cost=7)
    assert task_for([own], EnvConfig(), gamble).max_episode_cost == 7
    assert task_for([own], EnvConfig(horizon=9), gamble).max_episode_cost is None


def test_a_policy_that_only_claims_to_be_for_a_built_in_task_is_refused(tmp_path):
    Checkpoint(constant_policy(0), "Planning2D-v0", "native", Cost()).save(tmp_path / "policy")
    with pytest.raises(FlipsafeError, match="Wrong task"):
        flipsafe.evaluate(EvaluateConfig(checkpoint=tmp_path / "policy", out=str(tmp_path / "out")))
