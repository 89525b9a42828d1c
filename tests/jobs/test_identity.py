"""A changed task or changed code never gets an earlier policy as if it were new."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from small_runs import contents, no_pages, small  # noqa: F401
from toy_tasks import Gamble

import flipsafe
from flipsafe import EnvConfig, FlipsafeError
from flipsafe.conf.defaults import choose_task
from flipsafe.storage.fingerprint import fingerprints
from flipsafe.storage.identity import identify

MINE = '''
"""A task in three files."""
import dataclasses, enum, functools, json, logging, pathlib, threading
import gymnasium, numpy as np
import flipsafe
import mine_rules

BONUS, UNUSED = 1.0, 1
MAP = pathlib.Path(__file__).parent / "map.json"
DICE, LOCK, LOG = np.random.default_rng(), threading.Lock(), logging.getLogger("mine")
MADE = []

class Tile(enum.Enum):
    FLOOR = 1

@dataclasses.dataclass
class Body:
    mass: float = 2.0

@functools.cache
def read_map():
    return json.loads(MAP.read_text())

class Mine(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    calls = 0

    def __init__(self, size=3):
        self.tools, self.map = (DICE, LOCK, LOG, Body(), Tile.FLOOR), read_map()
        MADE.append(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        from mine_late import cost
        Mine.calls += 1  # counted
        reward = BONUS * mine_rules.reward(action) * ("a" in {"a", "b", "c"})
        return np.zeros(1, np.float32), reward, True, False, {"cost": cost()}

@dataclasses.dataclass
class Squared(flipsafe.Cost):
    def charge(self, history):
        return history.cost ** 2

gymnasium.register("Mine-v0", "mine:Mine", kwargs={"size": 4})
'''
FILES = {
    "mine.py": MINE,
    "mine_rules.py": "def reward(action):\n    return float(action[0])\n",
    "mine_late.py": "def cost():\n    return 0.5\n",
    "map.json": "[0, 1]",
}
BY_ID = EnvConfig("mine:Mine-v0", "gym", num_envs=4)
FROM_FACTORY = EnvConfig(num_envs=4)


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Writes the user's project. Calling it changes one of the files, and has the modules imported anew."""

    def forget():
        for name in ("mine", "mine_rules", "mine_late"):
            sys.modules.pop(name, None)
        gymnasium.registry.pop("Mine-v0", None)

    def change(name="mine.py", old="", new=""):
        assert old in Path(name).read_text()
        Path(name).write_text(Path(name).read_text().replace(old, new))
        forget()

    project = tmp_path / "project"
    project.mkdir()
    for name, text in FILES.items():
        (project / name).write_text(text)
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield change
    forget()


def identity(env=BY_ID, factory=None, **settings):
    return identify(small(None, env=env, **settings), choose_task(env, factory))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (("mine.py", "BONUS * mine", "-BONUS * mine"), "mine.Mine"),
        (("mine.py", "UNUSED = 1.0", "UNUSED = 2.0"), "mine.BONUS"),
        (("mine.py", "mass: float = 2.0", "mass: float = 3.0"), "mine.Body"),
        (("mine.py", "FLOOR = 1", "FLOOR = 2"), "mine.Tile"),
        (("mine.py", "Box(-1, 1", "Box(-2, 2"), "the action space"),
        (("mine.py", '"size": 4', '"size": 5'), "the env's arguments"),
        (("mine_rules.py", "action[0]", "action[-1]"), "mine_rules.reward"),
        (("mine_late.py", "0.5", "0.25"), "mine_late.cost"),
        (("map.json", "1", "2"), "the file map.json"),
        (("mine.py", "# counted", "\n\n        # a comment"), None),
        (("mine.py", "1.0, 1\n", "1.0, 2\n"), None),
    ],
)
@pytest.mark.parametrize("factory", [None, lambda: gymnasium.make("mine:Mine-v0")], ids=["id", "factory"])
def test_an_edit_is_named_if_it_can_matter(change, named, factory, edit):
    env = FROM_FACTORY if factory else BY_ID
    identity(env, factory).record(Path(), new=True)
    edit(*change)
    changes = identity(env, factory).changes(Path())
    assert named in changes if named else not changes


def test_an_edited_env_is_refused_or_trains_anew(edit, capsys):
    first = flipsafe.train(small(None, env=BY_ID))
    # By now the env has counted its steps and cached its map, which is no change.
    assert flipsafe.train(small(None, env=BY_ID)).out == first.out
    assert "its policy is reused, not retrained" in capsys.readouterr().out
    before = contents(first.out)
    edit("mine_rules.py", "float(", "-float(")
    with pytest.raises(FlipsafeError, match=r"other code: mine_rules\.reward changed"):
        flipsafe.train(small(first.out, env=BY_ID))
    assert flipsafe.train(small(None, env=BY_ID)).out != first.out and contents(first.out) == before
    assert f"since {first.out} was made, mine_rules.reward changed" in capsys.readouterr().out

    (first.out / "identity.json").unlink()
    flipsafe.train(small(first.out, env=BY_ID))
    assert "your environment could not be checked" in capsys.readouterr().out
    (first.out / "identity.json").unlink()
    edit("mine.py", "Box(-1, 1", "Box(-2, 2")
    with pytest.raises(FlipsafeError, match="other actions"):
        flipsafe.train(small(first.out, env=BY_ID, steps=640))
    assert (first.out / "policy.safetensors").read_bytes() == before[first.out / "policy.safetensors"]


def test_an_identity_is_the_same_in_another_process_and_folder(edit, tmp_path):
    code = (
        "import json, mine; from flipsafe import *; from flipsafe.conf.defaults import choose_task;"
        "from flipsafe.storage.identity import identify;"
        "config = TrainConfig(env=EnvConfig('mine:Mine-v0', 'gym'), risk=mine.Squared());"
        "print(json.dumps(identify(config, choose_task(config.env)).parts))"
    )
    moved = shutil.copytree(Path.cwd(), tmp_path / "moved")
    variables = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": str(Path(flipsafe.__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=moved, env=variables)
    assert json.loads(printed) == identity(risk=__import__("mine").Squared()).parts


def test_an_own_measure_counts(edit):
    identity(EnvConfig("Planning2D-v0"), risk=__import__("mine").Squared()).record(Path(), new=True)
    edit("mine.py", "** 2", "** 3")
    assert identity(EnvConfig("Planning2D-v0"), risk=__import__("mine").Squared()).changes(Path()) == (
        "mine.Squared changed"
    )


def test_an_installed_env_counts_with_its_package(edit, monkeypatch):
    for module in ("fingerprint", "opened"):
        monkeypatch.setattr(f"flipsafe.storage.{module}.library_folders", lambda: ("/",))
    identity().record(Path(), new=True)
    edit("mine.py", "BONUS * mine", "-BONUS * mine")
    assert identity().changes(Path()) == "the package mine changed"


class Maker:
    def __init__(self, rate):
        self.rate = rate

    def __call__(self):
        return Gamble(rate=self.rate)


def test_factories_differ_exactly_if_their_values_do():
    def factories(rate, steps):
        arguments, table = argparse.Namespace(rate=rate, steps=steps), np.r_[np.zeros(5000), rate, np.zeros(5000)]
        return [
            lambda: Gamble(rate=rate),
            lambda rate=rate: Gamble(rate=rate),
            lambda: Gamble(rate=arguments.rate),
            lambda: Gamble(rate=table.sum()),
            eval(f"lambda: Gamble(rate={rate})"),
            partial(Gamble, rate=rate),
            partial(Gamble, 5, rate),
            Maker(rate),
            Maker(rate).__call__,
        ]

    def digests(rate, steps):
        return [str(fingerprints({"factory": factory})) for factory in factories(rate, steps)]

    assert digests(0.1, steps=1) == digests(0.1, steps=2)
    assert len({*digests(0.1, 1), *digests(0.2, 1)}) == 18


def test_two_lambdas_get_two_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    factories = lambda: Gamble(reward=1), lambda: Gamble(reward=-1)
    assert len({flipsafe.train(small(None, env=FROM_FACTORY), factory).out for factory in factories}) == 2


def test_kwargs_are_saved_and_compared(tmp_path):
    def train(**kwargs):
        return flipsafe.train(small(tmp_path, env=EnvConfig(num_envs=4, kwargs=kwargs)), Gamble)

    train(rate=np.float32(0.5))
    assert flipsafe.storage.checkpoint.Checkpoint.load(tmp_path).kwargs == {"rate": 0.5}
    with pytest.raises(FlipsafeError, match=r"env\.kwargs\.length is unset there and 3 here"):
        train(rate=np.float32(0.5), length=3)


def test_init_counts_by_its_content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flipsafe.train(small("source"))
    out = flipsafe.train(small(None, init="source")).out
    shutil.copytree("source", "moved")
    flipsafe.train(small(out, init="moved"))
    flipsafe.train(small("source", steps=640))
    with pytest.raises(FlipsafeError, match="the init policy changed"):
        flipsafe.train(small(out, init="source"))
    shutil.rmtree("source")
    assert flipsafe.train(small(None, init="source", steps=640)).out == out


def test_another_release_is_named_and_goes_on(tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr("flipsafe.storage.identity.version", lambda name: "0.0.7")
        flipsafe.train(small(tmp_path))
    flipsafe.train(small(tmp_path, steps=640))
    assert "was begun by flipsafe 0.0.7, and this is" in capsys.readouterr().out
