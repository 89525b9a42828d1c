import subprocess
import sys

import pytest

from flipsafe.envs.catalog import BUILT_IN, FAILED_PARITY, NATIVE, resolve
from flipsafe.errors import FlipsafeError


def test_default_back_ends():
    assert len(NATIVE) == 32
    assert {id for id in BUILT_IN if resolve(id).backend == "native"} == set(NATIVE) - FAILED_PARITY
    assert resolve("SafetyPointPush2-v0", "native").backend == "native"
    assert resolve("SafetyDoggoGoal1-v0").backend == resolve("SafetyAntVelocity-v0").backend == "official"
    assert resolve("Label", factory=dict).backend == resolve("m:Env-v0", "gym").backend == "gym"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["safetypointgoal1"], "nearest is 'SafetyPointGoal1-v0'"),
        (["SafetyPointGoal1-v0", "offical"], "nearest is 'official'"),
        (["SafetyAntGoal1-v0", "native"], "no native version. Use env.backend=official"),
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
