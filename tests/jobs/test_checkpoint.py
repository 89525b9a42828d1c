import json
import pickle
import sys

import numpy as np
import pytest
import safetensors.numpy
from gymnasium import spaces
from policies import constant_policy

import flipsafe
from flipsafe import Cost, EnvConfig, EvaluateConfig, FlipsafeError
from flipsafe.storage.archive import read_archive
from flipsafe.storage.checkpoint import Checkpoint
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
