import json
import pickle
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces
from policies import constant_policy
from policy_zoo import OBSERVATIONS, ZOO, Leaky, neural

import flipsafe
from flipsafe import Cost, EnvConfig, EvaluateConfig, FlipsafeError
from flipsafe.models.config import GRU, MLP
from flipsafe.policies.mixture import Mixture
from flipsafe.storage.archive import read_archive
from flipsafe.storage.checkpoint import Checkpoint, check_fit
from flipsafe.storage.spaces import describe, rebuild


def rewritten(source, header=None, arrays=None):
    old_header, old_arrays = read_archive(source, "policy")
    return safetensors.numpy.save(old_arrays | (arrays or {}), {"flipsafe": json.dumps(old_header | (header or {}))})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.read_bytes()[:-100], "truncated"),
        (lambda path: path.read_bytes()[:50], "truncated"),
        (lambda path: b"", "truncated"),
        (lambda path: pickle.dumps({"weights": [1.0] * 20}), "no safetensors file"),
        (lambda path: safetensors.numpy.save({"weight": np.ones(3)}), "not one that flipsafe wrote"),
        (lambda path: path.with_name("state.safetensors").read_bytes(), "holds a training state, not a policy"),
        (lambda path: rewritten(path, {"version": 99}), "Upgrade flipsafe"),
        (lambda path: rewritten(path, {"policy": {"kind": "os.system"}}), "damaged"),
        (lambda path: rewritten(path, arrays={"network.head.bias": np.ones(3, "f")}), "damaged"),
        (lambda path: rewritten(path, arrays={"log_std": np.full(2, np.nan, "f")}), "not finite"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(spoil, message, point_run, tmp_path):
    (tmp_path / "file").write_bytes(spoil(point_run / "policy.safetensors"))
    with pytest.raises(FlipsafeError, match=message):
        flipsafe.load(tmp_path / "file")


def test_a_wrong_task_is_refused_and_a_sister_task_taken(point_run, tmp_path):
    config = EvaluateConfig(
        env=EnvConfig("SafetyCarGoal1-v0"), checkpoint=point_run, episodes=1, out=str(tmp_path / "a")
    )
    with pytest.raises(FlipsafeError, match=r"Wrong task: .* \(60 against 72\)"):
        flipsafe.evaluate(config)
    assert not (tmp_path / "a").exists()
    config.env.id = "SafetyPointGoal2-v0"
    assert flipsafe.evaluate(config).task == "SafetyPointGoal2-v0"


@pytest.mark.parametrize("backend", ["gym", "native"])
def test_a_checkpoint_chooses_no_module(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "planted.py").write_text("")
    Checkpoint(constant_policy(0), "planted:Env-v0", backend, Cost()).save(tmp_path / "policy")
    with pytest.raises(FlipsafeError, match=r"add: env=gym env\.id=planted:Env-v0"):
        flipsafe.evaluate(EvaluateConfig(checkpoint="policy"))
    assert "planted" not in sys.modules


def test_a_run_folder_is_never_interpolated(point_run, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hidden")
    stored = (point_run / "config.yaml").read_text().replace("init: null", "init: ${oc.env:SECRET}")
    (tmp_path / "config.yaml").write_text(stored)
    with pytest.raises(FlipsafeError, match=r"init is \$\{oc.env:SECRET\} there"):
        flipsafe.train(flipsafe.TrainConfig(out=str(tmp_path)))


def test_spaces_survive_json():
    space = spaces.Dict(
        [
            ("z", spaces.Box(np.float32([[-np.inf, 0.1]]), np.float32([[3, np.inf]]))),
            ("a", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2]), spaces.MultiDiscrete([2, 3])])),
            ("image", spaces.Box(0, 255, (2, 2), np.uint8)),
        ]
    )
    copy = rebuild(json.loads(json.dumps(describe(space), allow_nan=False)))
    assert copy == space and list(copy) == list(space)


def saved(policy, path, risk=None, **task):
    Checkpoint(policy, "Test-v0", "gym", risk or Cost(), **task).save(path)
    return path


def played(policy):
    policy.reset(3)
    return [policy.act(obs, 0.7).tolist() for obs in np.random.default_rng(0).normal(size=(8, 6))]


@pytest.mark.parametrize("case", ZOO)
def test_every_kind_of_policy_acts_the_same_from_its_file(case, tmp_path):
    policy = ZOO[case](np.random.default_rng(0))
    before = torch.get_rng_state()
    assert played(flipsafe.load(saved(policy, tmp_path / "policy"), model=Leaky)) == played(policy)
    assert torch.get_rng_state().equal(before)


def test_the_task_is_stored_whole(tmp_path):
    task = {"variant": {"hazards": 3}, "kwargs": {"size": [1, 2]}, "max_episode_cost": 7.5}
    stored = Checkpoint.load(saved(constant_policy(0), tmp_path / "policy", **task))
    assert {key: getattr(stored, key) for key in task} == task


def test_a_users_model_is_given_again_and_takes_its_stored_settings(tmp_path):
    policy = ZOO["own model"](np.random.default_rng(0))
    path = saved(policy, tmp_path / "policy")
    for model in (None, MLP(), "mlp"):
        with pytest.raises(FlipsafeError, match=r"add model=policy_zoo:Leaky \(in Python, model=Leaky\)"):
            flipsafe.load(path, model)
    for model in (Leaky(leak=0.1), "policy_zoo:Leaky", [GRU, Leaky]):
        assert played(flipsafe.load(path, model)) == played(policy)
    edited = type("Leaky", (Leaky,), {"build": lambda self, inputs, hidden: torch.nn.Linear(inputs.size, 3)})
    with pytest.raises(FlipsafeError, match="Leaky no longer fits the stored weights"):
        flipsafe.load(path, edited)


def test_a_setting_that_is_no_plain_value_is_asked_for(tmp_path):
    model = Leaky(leak=np.float32(0.9))
    policy = neural(np.random.default_rng(0), model=model)
    with pytest.raises(FlipsafeError, match=r"\['leak'\]. Pass an instance"):
        flipsafe.load(saved(policy, tmp_path / "policy"), Leaky)
    assert played(flipsafe.load(tmp_path / "policy", model)) == played(policy)


def test_a_policy_acts_without_the_users_measure(tmp_path):
    mine = dataclass(type("Tail", (Cost,), {"__module__": "absent"}))(limit=3)
    policy = ZOO["gaussian"](np.random.default_rng(0))
    stored = Checkpoint.load(saved(policy, tmp_path / "policy", mine))
    assert played(stored.policy) == played(policy) and stored.header()["risk"]["name"] == "absent:Tail"


@pytest.mark.parametrize(
    ("case", "where", "value"),
    [
        ("gaussian", "observation_space.shape", [10**6, 10**6]),
        ("softmax", "action_space.n", 10**12),
        ("gaussian", "policy.repeat", 0),
        ("gaussian", "policy.squash", True),
        ("gaussian", "policy.network.model.name", "os.system"),
        ("gaussian", "policy.network.model.activation", "exec"),
        ("gaussian", "max_episode_cost", -1),
        ("budget", "policy.budget", float("nan")),
        ("gru", "policy.network.hidden", [10**6, 10**6]),
        ("gru", "policy.network.hidden", [1] * 10**4),
        ("gru", "policy.network.outputs", 10**10),
        ("own model", "policy.network.inputs", 10**10),
        ("cnn", "policy.network.shape", [10**5, 10**5]),
        ("shielded gaussian", "policy.budget", 10**12),
        ("shielded gaussian", "policy.threshold", 0),
        ("episode coin", "policy.weights", [0.5, 0.6]),
        ("episode coin", "policy.members", [None, None]),
    ],
)
def test_a_damaged_header_is_refused_before_anything_large_is_built(case, where, value, tmp_path):
    path = saved(ZOO[case](np.random.default_rng(0)), tmp_path / "policy")
    header, (*parents, key) = read_archive(path, "policy")[0], where.split(".")
    reduce(getitem, parents, header)[key] = value
    path.write_bytes(rewritten(path, header))
    with pytest.raises(FlipsafeError, match="is damaged"):
        flipsafe.load(path, Leaky)


@pytest.mark.parametrize(
    ("own", "theirs", "fits"),
    [
        (spaces.Box(-0.4, 0.4, (2,)), spaces.Box(-0.4, 0.4, (2,), np.float64), True),
        (spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-3.4e38, 3.4e38, (2,)), True),
        (spaces.Box(0, 5, (2,), np.int32), spaces.Box(0, 5, (2,), np.int64), True),
        (spaces.Discrete(3), spaces.Discrete(3, dtype=np.int32), True),
        (spaces.Box(0, 5, (2,)), spaces.Box(0, 5, (2,), np.int32), False),
        (spaces.Box(-1, 1, (2,)), spaces.Box(-0.5, 0.5, (2,)), False),
        (spaces.Box(0, 1e-8, (2,)), spaces.Box(0, 1e-9, (2,)), False),
        (spaces.Discrete(3), spaces.Discrete(3, start=1), False),
        (spaces.MultiBinary(2), spaces.Box(0, 1, (2,)), False),
    ],
)
def test_actions_fit_if_only_their_precision_differs(own, theirs, fits, tmp_path):
    checkpoint = Checkpoint.load(saved(neural(np.random.default_rng(0), own), tmp_path / "policy"))
    with nullcontext() if fits else pytest.raises(FlipsafeError, match="other actions"):
        check_fit(checkpoint, SimpleNamespace(observation_space=OBSERVATIONS, action_space=theirs), "Other-v0")


def test_an_image_of_another_shape_does_not_fit():
    policy = neural(np.random.default_rng(0))
    env = SimpleNamespace(observation_space=spaces.Box(0, 1, (3, 2)), action_space=policy.action_space)
    with pytest.raises(FlipsafeError, match=r"\(2, 3\) against \(3, 2\)"):
        check_fit(Checkpoint(policy, "Test-v0", "gym", Cost()), env, "Other-v0")


def test_an_mlp_loads_and_acts_without_torch(tmp_path):
    policy = Mixture([ZOO[case](np.random.default_rng(0)) for case in ("squashed", "shielded gaussian")], [0.5, 0.5])
    code = "import sys; sys.modules['torch'] = None; import flipsafe; flipsafe.load(sys.argv[1]).act([0] * 6)"
    subprocess.run([sys.executable, "-c", code, saved(policy, tmp_path / "policy")], check=True)
