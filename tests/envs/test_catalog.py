import subprocess
import sys
from dataclasses import replace

import pytest

from flipsafe.conf.schema import EnvConfig
from flipsafe.envs.catalog import BUILT_IN, NATIVE, resolve
from flipsafe.errors import FlipsafeError


def test_default_back_ends():
    assert len(NATIVE) == 68
    assert {id for id in BUILT_IN if resolve(id).backend == "native"} == set(NATIVE)
    assert resolve("SafetyPointPush2-v0", "official").backend == "official"
    assert resolve("SafetyDoggoRun0-v0").backend == resolve("SafetyAntVelocity-v0").backend == "official"
    assert resolve("Label", factory=dict).backend == resolve("m:Env-v0", "gym").backend == "gym"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["safetypointgoal1"], "nearest is 'SafetyPointGoal1-v0'"),
        (["SafetyPointGoal1-v0", "offical"], "nearest is 'official'"),
        (["SafetyAntRun0-v0", "native"], "no native version. Use env.backend=official"),
        (["Planning2D-v0", "official"], "no official version. Use env.backend=native"),
        (["m:Env-v0"], "env=gym env.id=m:Env-v0"),
        (["", "gym"], "Name your environment"),
        (["Label", "native", None, dict], "cannot run on the native"),
        (["Label", None, None, 3], "must be a function"),
    ],
)
def test_bad_choices(arguments, message):
    with pytest.raises(FlipsafeError, match=message):
        resolve(*arguments)


def test_registering_loads_no_simulator():
    code = (
        "import sys; from flipsafe.envs.registration import register; register();"
        "print({'mujoco', 'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("id", "family", "horizon", "words"),
    [
        ("SafetyCarButton2-v0", "wheeled", 1000, "gremlin"),
        ("SafetyPointGoal0-v0", "wheeled", 1000, "No step"),
        ("SafetyRacecarGoal2-v0", "racecar", 1000, "vase"),
        ("SafetyDoggoRun0-v0", "legged", 500, "wall"),
        ("SafetyAntCircle1-v0", "legged", 500, "wall"),
        ("SafetyAntVelocity-v1", "velocity", 1000, "speed limit"),
        ("SafePendulum-v0", "example", 200, "fallen"),
    ],
)
def test_facts(id, family, horizon, words):
    task, mine = resolve(id), resolve(id, factory=dict)
    assert (task.family, task.horizon) == (family, horizon) and words in task.cost_meaning
    assert (mine.family, mine.horizon) == ("user", None) and words not in mine.cost_meaning
    assert replace(task, variant={"horizon": 7}).horizon == 7


@pytest.mark.parametrize(
    ("backend", "settings", "message"),
    [
        ("official", {"variant": {"hazards": 3}}, "env.hazards does not apply.*env.backend=native"),
        ("gym", {"variant": {"obs_noise": 0.1}}, "env.obs_noise does not apply.*env.kwargs"),
        ("native", {"kwargs": {"size": 3}}, "env.kwargs is for"),
        ("native", {"max_episode_cost": 3}, "for your own environment"),
    ],
)
def test_no_setting_is_ignored(backend, settings, message):
    with pytest.raises(FlipsafeError, match=message):
        replace(resolve("SafetyPointGoal1-v0", backend), **settings)


@pytest.mark.parametrize(
    "setting", [{"horizon": 0}, {"hazards": -1}, {"hazard_radius": 0}, {"obs_noise": -1}, {"max_episode_cost": -1}]
)
def test_values_out_of_range(setting):
    with pytest.raises(FlipsafeError, match=f"env.{next(iter(setting))}=.* out of range"):
        EnvConfig(**setting).check()
