"""What a released flipsafe stored must open for ever. Never change the files beside this one; add new ones."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

import flipsafe
from flipsafe import CPO, BarrierConfig, Chance, EnvConfig, FlipsafeError, PPOLag, TrainConfig, Window
from flipsafe.cli.arguments import parse
from flipsafe.conf import schema as schemas
from flipsafe.conf import source
from flipsafe.conf.parsing import checked, typed
from flipsafe.runner.run import fit, prepare
from flipsafe.storage.archive import VERSION
from flipsafe.storage.metrics import read_metrics
from flipsafe.storage.run_files import FREE
from flipsafe.storage.settings import ALWAYS_FREE, settings_of, stored_config

HERE = Path(__file__).parent
V1, VERSIONS = HERE / "v1", [HERE / f"v{version}" for version in range(1, VERSION + 1)]
actions = runpy.run_path(str(HERE / "make_examples.py"))["actions"]


def examples(pattern):
    folders = [path.parent for version in VERSIONS for path in sorted(version.glob(pattern))]
    return pytest.mark.parametrize("example", folders, ids=lambda path: f"{path.parent.name}/{path.name}")


@pytest.fixture(autouse=True)
def no_pages(monkeypatch):
    monkeypatch.setattr("flipsafe.jobs.flip.publish_flip", lambda result: None)
    monkeypatch.setattr("flipsafe.jobs.train.publish", lambda result: None)


def stored(folder, schema):
    config = typed(OmegaConf.create(yaml.safe_load((folder / "config.yaml").read_bytes())), schema)
    config.out = str(folder)
    return config


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_policies_act_as_they_did(version):
    taken = json.loads((version / "actions.json").read_text())
    assert taken.keys() == {path.name for path in version.iterdir() if path.suffix != ".json"}
    for name, expected in taken.items():
        assert actions(version / name) == pytest.approx(expected, abs=1e-4), name


@examples("*/state.safetensors")
def test_runs_go_on(example, tmp_path):
    folder = shutil.copytree(example, tmp_path / "run")
    config, before = stored(folder, flipsafe.TrainConfig), read_metrics(folder)
    config.steps = 800
    fit(*prepare(config))
    after = read_metrics(folder)
    assert after[: len(before)] == before and after[-1]["steps"] >= 800


@examples("*/levels.json")
def test_a_sweep_takes_a_new_limit(example, tmp_path):
    folder = shutil.copytree(example, tmp_path / "flip")
    config = stored(folder, flipsafe.FlipConfig)
    config.risk.limit = 0.3
    assert [c.level for c in flipsafe.flip(config).candidates] == json.loads((example / "levels.json").read_text())
    assert actions(folder / "levels/00") == actions(example / "levels/00")


@pytest.mark.parametrize("name", ["hopper", "flip"])
def test_a_folder_keeps_the_defaults_that_it_began_with(name, tmp_path):
    folder = shutil.copytree(V1 / name, tmp_path / name)
    schema, job = (flipsafe.FlipConfig, flipsafe.flip) if name == "flip" else (flipsafe.TrainConfig, flipsafe.train)
    config, began = stored(folder, schema), stored(folder, schema).algo
    config.algo = replace(began, **{key: None for key, default in vars(type(began)()).items() if default is None})
    job(config)
    assert stored(folder, schema).algo == began


def test_every_released_key_is_still_a_key():
    for command, released in json.loads((V1 / "keys.json").read_text()).items():
        name, *words = command.split()
        arguments = parse(name, words)
        source.install(name, arguments.config, arguments.folder)
        composed = source.compose(arguments.config, arguments.overrides)
        config = checked(composed, schemas.COMMANDS[name], resolve=False)
        assert [key for key in released if OmegaConf.select(config, key, default="gone") == "gone"] == [], command


SIZES = {"steps": 400, "rollout": 16, "episodes": 2}
# The commands that made these examples, and the folders that their release gave them without `out`.
COMMANDS = {
    "cpo": (
        TrainConfig(env=EnvConfig("Planning2D-v0", num_envs=4), algo=CPO(hidden=[4]), risk=Window(), **SIZES),
        "runs/Planning2D-v0-cpo-window0.01-seed0-379568",
    ),
    "point": (
        TrainConfig(
            env=EnvConfig(num_envs=2),
            algo=PPOLag(hidden=[4]),
            risk=Chance(0.5, 1),
            shield=BarrierConfig(hidden=[4], memory=32),
            **SIZES,
        ),
        "runs/SafetyPointGoal1-v0-ppo_lag-chance0.5-seed0-8ffd8c",
    ),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_finds_its_folder_and_no_other_does(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, folder = COMMANDS[name]
    shutil.copytree(V1 / name, folder)
    for steps in (500, 600):
        fit(*prepare(replace(config, steps=steps)))
        assert read_metrics(Path(folder))[-1]["steps"] >= steps
    config = replace(config, steps=600)
    assert settings_of(prepare(config)[0]).keys() - stored_config(Path(folder)).keys() <= FREE | ALWAYS_FREE
    others = [
        replace(config, rollout=None),
        replace(config, algo=replace(config.algo, hidden=[5])),
        replace(config, algo=replace(config.algo, margin=0.01)),
        replace(config, env=replace(config.env, horizon=7)),
        replace(config, model=replace(config.model, activation="tanh")),
    ]
    assert folder not in [prepare(other)[0].out for other in others]
    with pytest.raises(FlipsafeError, match=r"model\.activation is relu there and tanh here"):
        prepare(replace(others[-1], out=folder))


def test_the_same_flip_finds_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(V1 / "flip", "runs/flip-Planning2D-v0-chance0.2-seed0-123a77")
    env, algo = EnvConfig("Planning2D-v0", num_envs=4), PPOLag(hidden=[4])
    config = flipsafe.FlipConfig(env=env, algo=algo, risk=Chance(0.2), levels=2, max_episodes=30, **SIZES)
    assert flipsafe.flip(config).out == Path(folder)


@pytest.mark.official
def test_a_run_stays_on_the_official_back_end_though_its_task_is_native_now(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(V1 / "doggo", "runs/SafetyDoggoCircle1-v0-ppo_lag-cost25-seed0-524071")
    env = EnvConfig("SafetyDoggoCircle1-v0", num_envs=1)
    config = TrainConfig(env=env, algo=PPOLag(hidden=[4]), steps=128, rollout=32, threads=1)
    assert prepare(replace(config, seed=1))[1].backend == "native"
    assert prepare(config)[1].backend == prepare(replace(config, out=folder))[1].backend == "official"
    fit(*prepare(config))
    assert [row["steps"] for row in read_metrics(Path(folder))] == [32, 64, 96, 128]
