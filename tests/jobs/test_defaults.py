import pytest

from flipsafe import CPO, EnvConfig, PPOLag, TrainConfig
from flipsafe.runner.run import prepare


def settled(task, repeat=None, **settings):
    return prepare(TrainConfig(EnvConfig(task, action_repeat=repeat), **settings))[0]


@pytest.mark.parametrize(
    "family",
    [
        ["SafetyPointGoal1-v0", "SafetyPointButton2-v0", "SafetyCarPush0-v0"],
        ["SafetyHopperVelocity-v1", "SafetyHalfCheetahVelocity-v1", "SafetyAntVelocity-v0"],
    ],
)
def test_a_family_shares_its_defaults(family):
    first, *others = (settled(task).algo for task in family)
    assert all(other == first for other in others)
    assert None not in vars(first).values()
    assert first.charge_falls == settled(family[0], algo=CPO()).algo.charge_falls == ("Velocity" in family[0])


def test_a_value_that_is_given_stands():
    assert settled("SafetyPointGoal1-v0", 1).algo.passes == 1
    assert settled("SafetyPointGoal1-v0", 1, algo=PPOLag(passes=2)).algo.passes == 2
    algo = settled("SafetyHopperVelocity-v1", algo=PPOLag(entropy=0.04, charge_falls=False)).algo
    assert (algo.entropy, algo.charge_falls) == (0.04, False)
