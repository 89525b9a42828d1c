import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from user_envs import Countdown, build, constant

from flipsafe.envs import catalog, official
from flipsafe.envs.hosted import process
from flipsafe.errors import FlipsafeError

DIRECT = """
import json, sys, numpy as np, safety_gymnasium
from safety_gymnasium.utils.registration import safe_registry
env = safety_gymnasium.make("SafetyRacecarCircle1-v0")
obs = [env.reset(seed=int(sys.argv[1]))[0]]
steps = [env.step(np.array([20, 0.25])) for _ in range(300)]
print(json.dumps({
    "ids": sorted(safe_registry), "obs": [obs[0].tolist(), steps[-1][0].tolist()],
    "reward": sum(step[1] for step in steps), "cost": [step[2] for step in steps],
}))
"""


@pytest.mark.official
def test_results_and_ids_are_the_packages_own():
    seed = np.random.SeedSequence(0).generate_state(1)[0]
    output = subprocess.run([*official.command(), "-c", DIRECT, str(seed)], capture_output=True, check=True)
    direct = json.loads(output.stdout.splitlines()[-1])
    assert set(catalog.OFFICIAL) == {id for id in direct["ids"] if "Vision" not in id and "Debug" not in id}
    with closing(build(catalog.resolve("SafetyRacecarCircle1-v0", "official"), 1)) as env:
        obs = env.reset()
        step = env.step(constant(env, [20, 0.25]), repeat=300)
    assert [obs[0].tolist(), step.final_obs[0].tolist()] == direct["obs"]
    assert step.reward[0] == pytest.approx(direct["reward"])
    assert step.cost[0].tolist() == direct["cost"] and step.cost.any()
    assert env.horizon == 500 and (step.costs["out_of_boundary"] == step.cost).all()


@pytest.mark.official
@pytest.mark.parametrize(
    "id", ["SafetyPointButton1-v0", "SafetyCarPush2-v0", "SafetyDoggoCircle0-v0", "SafetyHumanoidVelocity-v1"]
)
def test_both_back_ends_describe_a_task_alike(id):
    native = build(id, 1)
    with closing(build(catalog.resolve(id, "official", python=official.command()[0]), 1)) as env:
        for name in ("observation_space", "action_space", "horizon", "safety_inputs", "max_episode_cost"):
            np.testing.assert_equal(getattr(env, name), getattr(native, name), err_msg=name)
        assert sorted(env.cost_names) == sorted(native.cost_names)


@pytest.mark.official
def test_a_horizon_and_a_config_reach_the_package_and_the_named_costs_come_back():
    in_a_row = {name: {"num": 1, "locations": [[x, 0]]} for name, x in (("vases", 0.6), ("hazards", 1.0))}
    config = {"lidar_conf.num_bins": 4, "agent": {"locations": [[0, 0]], "rot": 0}, **in_a_row}
    task = catalog.resolve("SafetyPointGoal2-v0", "official")
    with closing(build(task, 1, variant={"horizon": 120}, kwargs={"config": config})) as env:
        assert env.reset().shape == (1, 12 + 3 * 4) and env.horizon == env.max_episode_cost == 120
        step = env.step(constant(env, [1, 0]), 130)
    assert step.steps[0] == 120 and not step.info
    hazards, vases, contact, velocity = (step.costs[name] for name in env.cost_names)
    assert hazards.any() and vases.any() and set(step.cost[0]) == {0, 1}
    assert (vases == np.maximum(contact, velocity)).all() and (step.cost == np.maximum(hazards, vases)).all()


def test_a_reset_straight_after_an_episodes_end_is_not_done_twice():
    env = build(Countdown, 2)
    env.reset()
    restarted = env.step(constant(env), repeat=20).obs
    np.testing.assert_array_equal(env.reset(), restarted)
    assert (env.reset()[:, 2] != restarted[:, 2]).all()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "could not start .*No such file"),
        ("echo out of luck >&2; exit 3", "exit code 3.\nout of luck"),
        ("sleep 600", "no answer"),
        (f'exec "{sys.executable}" "$@"', "No module named 'safety_gymnasium'"),
    ],
)
def test_an_interpreter_that_will_not_do(script, message, tmp_path, monkeypatch):
    python = tmp_path / "my python"
    if script is not None:
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
    if message == "no answer":
        monkeypatch.setattr(process, "GREETING_SECONDS", 0.1)
    with pytest.raises(FlipsafeError, match=f"(?s)SafetyAntGoal1-v0.*{message}.*env.python must name"):
        build(catalog.resolve("SafetyAntGoal1-v0", "official", python=str(python)), 1)


def test_a_failed_set_up_is_announced_and_explained(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(FlipsafeError, match=r"(?s)uv could not set up.*env\.python="):
        official.managed_python.__wrapped__()
    assert "Setting up Python 3.10" in capsys.readouterr().err
