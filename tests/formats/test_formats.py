"""What a released flipsafe stored must open for ever. Never change the files beside this one; add new ones."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from omegaconf import OmegaConf

import flipsafe
from flipsafe.conf.parsing import typed
from flipsafe.runner.run import fit, prepare
from flipsafe.storage.metrics import read_metrics

V1 = Path(__file__).parent / "v1"


def actions(path):
    """Mean actions along a fixed run of observations and costs, under several tosses of a mixture's coin."""
    policy, taken = flipsafe.load(path), []
    for seed in range(4):
        policy.reset(seed, sample=False)
        for step in range(5):
            obs = np.sin(seed + step * np.arange(policy.observation_space.shape[0])) ** 2
            taken.append(policy.act(obs, cost=0.6))
    return np.ravel(taken).tolist()


def stored(folder, schema):
    config = typed(OmegaConf.create(yaml.safe_load((folder / "config.yaml").read_bytes())), schema)
    config.out = str(folder)
    return config


@pytest.mark.parametrize("name", ["point", "cpo", "assured", "hopper", "flip", "mixture.safetensors"])
def test_policies_act_as_they_did(name):
    assert actions(V1 / name) == pytest.approx(json.loads((V1 / "actions.json").read_text())[name], abs=1e-4)


@pytest.mark.parametrize("name", ["point", "cpo", "assured", "hopper"])
def test_runs_go_on(name, tmp_path):
    folder = shutil.copytree(V1 / name, tmp_path / name)
    config, before = stored(folder, flipsafe.TrainConfig), read_metrics(folder)
    config.steps = 800
    fit(*prepare(config))
    after = read_metrics(folder)
    assert after[: len(before)] == before and after[-1]["steps"] >= 800


def test_a_sweep_takes_a_new_limit(tmp_path):
    folder = shutil.copytree(V1 / "flip", tmp_path / "flip")
    config = stored(folder, flipsafe.FlipConfig)
    config.risk.limit = 0.3
    assert [c.level for c in flipsafe.flip(config).candidates] == json.loads((V1 / "flip/levels.json").read_text())
    assert actions(folder / "levels/00") == actions(V1 / "flip/levels/00")


@pytest.mark.parametrize("name", ["hopper", "flip"])
def test_a_folder_keeps_the_defaults_that_it_began_with(name, tmp_path):
    folder = shutil.copytree(V1 / name, tmp_path / name)
    schema, job = (flipsafe.FlipConfig, flipsafe.flip) if name == "flip" else (flipsafe.TrainConfig, flipsafe.train)
    config, began = stored(folder, schema), stored(folder, schema).algo
    config.algo = replace(began, **{key: None for key, default in vars(type(began)()).items() if default is None})
    job(config)
    assert stored(folder, schema).algo == began
