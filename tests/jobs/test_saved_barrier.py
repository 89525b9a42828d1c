"""`shield.init`: training under a barrier that another run has learnt."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from launch_cases import outcome
from small_runs import no_pages, small  # noqa: F401

import flipsafe
from flipsafe import CPO, Assured, BarrierConfig, Chance, EnvConfig, Fixed, FlipConfig, FlipsafeError, PPOLag, SACLag
from flipsafe.barrier.calibration import with_threshold
from flipsafe.cli.arguments import parse
from flipsafe.conf import source
from flipsafe.conf.defaults import choose_task
from flipsafe.conf.parsing import typed
from flipsafe.errors import Interrupted
from flipsafe.launch import levels
from flipsafe.launch.shipping import Mirror, unpack
from flipsafe.runner.run import fit, prepare
from flipsafe.storage.checkpoint import POLICY, Checkpoint
from flipsafe.storage.metrics import read_metrics
from flipsafe.storage.policy_tree import pack
from flipsafe.storage.run_files import saved_state

V1 = Path(__file__).parents[1] / "formats" / "v1"
PENDULUM, PLANNING = EnvConfig("SafePendulum-v0", num_envs=4), EnvConfig("Planning2D-v0", num_envs=4)
TASKS = {"finite": PENDULUM, "continuous": PLANNING}
TINY = {"hidden": [4], "memory": 500}


@pytest.fixture(autouse=True)
def no_calibration(monkeypatch):
    monkeypatch.setattr("flipsafe.runner.run.calibrate", lambda policy, *_: policy)


def run(out, env=PENDULUM, **keys):
    return small(out, **{"env": env, "risk": Chance(0.5), "steps": 128} | keys)


def trained(config):
    config, task = prepare(config)
    fit(config, task)
    return flipsafe.load(config.out)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    trained(run(folder / "finite", shield=BarrierConfig(**TINY), steps=320))
    trained(run(folder / "continuous", PLANNING, shield=BarrierConfig(grid=0, **TINY), steps=320))
    trained(run(folder / "grid", PLANNING, shield=BarrierConfig(**TINY)))
    trained(run(folder / "bare", PLANNING, algo=PPOLag([4], grid=0)))
    return folder


def barrier(policy):
    return {name: x.tobytes() for name, x in pack(policy)[1].items() if name.startswith("barrier.")}


@pytest.mark.parametrize(
    ("kind", "algo"),
    [("finite", CPO([4])), ("finite", Assured([4])), ("continuous", PPOLag([4], grid=3)), ("continuous", SACLag([4]))],
    ids=lambda x: getattr(x, "name", x),
)
def test_a_frozen_barrier_stays_as_it_was_saved(kind, algo, saved, tmp_path):
    policy = trained(run(tmp_path, TASKS[kind], algo=algo, shield=BarrierConfig(init=saved / kind)))
    assert barrier(policy) == barrier(flipsafe.load(saved / kind))
    assert "barrier/interventions" in read_metrics(tmp_path)[0] and "barrier/loss" not in read_metrics(tmp_path)[0]
    assert not any("restarts" in name for name in saved_state(tmp_path))


@pytest.mark.parametrize(("stored", "asked"), [(0.01, 0.04), (0.5, 0.02)])
@pytest.mark.parametrize("finetune", [False, True])
def test_the_stricter_threshold_holds_from_the_start(stored, asked, finetune, saved, tmp_path):
    checkpoint, file = Checkpoint.load(saved / "finite"), tmp_path / "shield.safetensors"
    replace(checkpoint, policy=with_threshold(checkpoint.policy, stored)).save(file)
    shield = BarrierConfig(init=file, threshold=asked, finetune=finetune, **TINY)
    assert trained(run(tmp_path / "run", shield=shield, steps=64)).threshold == min(stored, asked)


def test_only_a_barrier_that_learns_gets_more_steps(saved, tmp_path):
    shields = [BarrierConfig(init=saved / "finite", finetune=finetune) for finetune in (False, True)]
    assert [prepare(run(tmp_path, shield=shield, steps=None))[0].steps for shield in shields] == [10**6, 3 * 10**6]


@pytest.mark.parametrize(("limit", "millions"), [(0.1, 30), (1e-3, 60), (1e-4, 100), (1e-5, 200), (0, 30)])
def test_a_smaller_limit_gets_more_steps(limit, millions, tmp_path):
    config = flipsafe.TrainConfig(risk=Chance(limit), shield=BarrierConfig(), out=str(tmp_path))
    assert prepare(config)[0].steps == millions * 10**6


@pytest.mark.parametrize("kind", TASKS)
def test_finetuning_goes_on_from_the_weights_and_the_memory(kind, saved, tmp_path):
    shield, before = BarrierConfig(init=saved / kind, finetune=True, **TINY), flipsafe.load(saved / kind)
    # What acts lags one update behind what learns.
    after = trained(run(tmp_path / "one", TASKS[kind], shield=shield, steps=64))
    changed = {name for name, x in barrier(after).items() if x != barrier(before)[name]}
    assert all("normaliser" in name for name in changed)
    assert after.barrier.normaliser.scale == pytest.approx(before.barrier.normaliser.scale, rel=0.01)
    old, new = saved_state(saved / kind), saved_state(tmp_path / "one")
    rows = "algorithm.critic.memory.rows"
    assert len(new[rows]) > len(old[rows]) > 0 and np.array_equal(new[rows][: len(old[rows])], old[rows])
    assert np.array_equal(new["algorithm.critic.memory_scale"], old["algorithm.critic.memory_scale"])

    later = trained(run(tmp_path / "two", TASKS[kind], shield=shield))
    assert not np.array_equal(later.barrier.network.weights[0], before.barrier.network.weights[0])


@pytest.mark.parametrize("finetune", [False, True])
def test_a_released_barrier_serves_though_it_knows_no_way_out(finetune, tmp_path):
    shield = BarrierConfig(init=V1 / "assured", finetune=finetune, **TINY)
    policy = trained(run(tmp_path, shield=shield))
    assert policy.barrier.heads == 1 and (barrier(policy) != barrier(flipsafe.load(V1 / "assured"))) == finetune


@pytest.mark.parametrize("finetune", [False, True])
def test_a_run_resumes_exactly_elsewhere_and_without_the_original(finetune, saved, tmp_path):
    original = shutil.copytree(saved / "finite", tmp_path / "original")
    config = run(tmp_path / "whole", shield=BarrierConfig(init=original, finetune=finetune, **TINY), steps=192)
    trained(config)
    with pytest.raises(Interrupted):
        fit(*prepare(replace(config, out=tmp_path / "begun")), stop=lambda: True)
    shutil.rmtree(original)
    unpack(Mirror(tmp_path / "begun").changes(), tmp_path / "moved")  # as to a node of a cluster
    trained(replace(config, out=tmp_path / "moved"))
    assert outcome(tmp_path / "moved") == outcome(tmp_path / "whole")


def test_the_barrier_is_part_of_the_identity_and_its_path_is_not(saved, tmp_path):
    file = shutil.copy(saved / "grid" / POLICY, tmp_path / "a.safetensors")
    config = run(tmp_path / "run", PLANNING, shield=BarrierConfig(init=file))
    flipsafe.train(config)
    flipsafe.train(replace(config, shield=BarrierConfig(init=saved / "grid")))
    shutil.copy(saved / "continuous" / POLICY, file)
    with pytest.raises(FlipsafeError, match="the saved barrier changed"):
        flipsafe.train(config)


def test_a_saved_barrier_goes_around_a_saved_policy(saved, tmp_path):
    keys = {"algo": Fixed(), "init": saved / "bare", "shield": BarrierConfig(init=saved / "grid")}
    policy = trained(run(tmp_path, PLANNING, **keys))
    assert barrier(policy) == barrier(flipsafe.load(saved / "grid"))
    assert np.array_equal(policy.policy.network.weights[0], flipsafe.load(saved / "bare").network.weights[0])


@pytest.mark.parametrize(
    ("name", "shield", "keys", "message"),
    [
        ("nowhere", {}, {}, "no such path"),
        ("bare", {}, {}, "has no barrier"),
        (V1 / "flip", {}, {}, "is a mixture"),
        ("finite", {}, {}, "Wrong task: the saved barrier is for SafePendulum-v0"),
        ("grid", {}, {"env": replace(PLANNING, action_repeat=2)}, "saved barrier holds each action for 1 steps"),
        ("grid", {}, {"risk": Chance(0.5, 3)}, "budget of 0, and this run's is 3"),
        ("grid", {"grid": 5}, {}, "rates 9 actions, which shield.grid=5 does not give"),
        ("grid", {"finetune": True}, {}, r"Add 'shield.hidden=\[4\]'"),
        ("grid", {}, {"algo": SACLag([4])}, "sac_lag cannot train under"),
        ("grid", {}, {"init": "bare"}, "the init policy draws its own"),
        ("continuous", {}, {"init": "grid"}, "the init policy chooses among 9"),
        ("continuous", {}, {"algo": Assured([4])}, "assured needs a finite set"),
        (None, {"finetune": True}, {}, "add shield.init"),
    ],
)
def test_a_barrier_that_does_not_fit_is_refused_and_nothing_is_written(
    name, shield, keys, message, saved, tmp_path, monkeypatch
):
    monkeypatch.chdir(saved)
    with pytest.raises(FlipsafeError, match=message):
        trained(run(tmp_path / "run", **{"env": PLANNING, "shield": BarrierConfig(init=name, **shield)} | keys))
    assert not (tmp_path / "run").exists()


def composed(line):
    arguments = parse("train", line.split())
    source.install("train", arguments.config, arguments.folder)
    return typed(source.compose(arguments.config, arguments.overrides), flipsafe.TrainConfig)


def test_the_key_alone_chooses_the_barrier(tmp_path):
    (tmp_path / "mine.yaml").write_text("shield:\n  init: runs/a\n  finetune: true\n")
    lines = ["shield.init=runs/a", "shield.init=runs/a shield=barrier", f"-cn {tmp_path}/mine.yaml"]
    for line in lines:
        assert composed(f"{line} shield.finetune=true").shield == BarrierConfig(init="runs/a", finetune=True)
    with pytest.raises(FlipsafeError, match="goes only with shield=barrier"):
        composed("shield=none shield.init=runs/a")


def test_train_says_which_shield_is_in_use(saved, tmp_path, capsys):
    cases = {
        "a grid of 9 actions. Its barrier is frozen": BarrierConfig(init=saved / "grid"),
        "continuous actions, with a recovery actor. Restarts: off. Margin: off.": BarrierConfig(
            grid=0, restarts=0, margin=0, **TINY
        ),
        "without its replay memory": BarrierConfig(init=saved / "grid" / POLICY, finetune=True, **TINY),
    }
    for index, (words, shield) in enumerate(cases.items()):
        flipsafe.train(run(tmp_path / str(index), PLANNING, shield=shield, steps=64))
        assert words in " ".join("".join(capsys.readouterr()).split())


def sweep(out, **keys):
    settings = {"algo": PPOLag([4]), "risk": Chance(0.1), "steps": 384, "rollout": 16, "checkpoints": 0, "threads": 1}
    config = FlipConfig(PENDULUM, out=str(out), shield=BarrierConfig(**TINY), levels=3, **settings | keys)
    return config, choose_task(config.env), levels.plan_runs(config, choose_task(config.env))


def in_this_process(monkeypatch, failing=()):
    waves = []

    def train_all(runs, task, config, tell):
        waves.append([Path(run.out).name for run in runs])
        for run in runs:
            if Path(run.out).name not in failing:
                fit(run, task)
        return {index: "It broke." for index, name in enumerate(waves[-1]) if name in failing}

    monkeypatch.setattr(levels, "train_all", train_all)
    return waves


def test_the_levels_of_a_flip_share_the_first_ones_barrier(tmp_path, monkeypatch):
    waves, (config, task, runs) = in_this_process(monkeypatch), sweep(tmp_path / "flip", unshielded=1)
    (tmp_path / "flip").mkdir()
    assert levels.train_levels(config, task, runs) == {}
    assert waves == [["00", "03"], ["01", "02"]] and [run.steps for run in runs] == [384, 128, 128, 128]
    first, *others = (barrier(flipsafe.load(run.out)) for run in runs)
    assert others == [first, first, {}]

    (tmp_path / "flip").rename(tmp_path / "moved")
    assert levels.train_levels(*sweep(tmp_path / "moved", unshielded=1, steps=576)) == {}
    assert waves[2:] == [["00", "01", "02", "03"]]


def test_levels_do_not_train_without_their_barrier(tmp_path, monkeypatch):
    waves = in_this_process(monkeypatch, failing=["00"])
    failures = levels.train_levels(*sweep(tmp_path, unshielded=1))
    assert waves == [["00", "03"]] and [Path(out).name for out in failures] == ["00", "01", "02"]


def test_each_level_of_a_released_flip_still_learns_its_own(tmp_path):
    shutil.copy(V1 / "flip" / "config.yaml", tmp_path)
    assert [(run.shield.init, run.steps) for run in sweep(tmp_path)[2]] == [(None, 384)] * 3
