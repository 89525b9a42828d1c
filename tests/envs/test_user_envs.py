import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from user_envs import Countdown, Pid, SixValues, build, constant

from flipsafe.envs import catalog, user
from flipsafe.envs.hosted import env_group
from flipsafe.envs.hosted.vector import InProcess, InWorkers
from flipsafe.errors import FlipsafeError
from flipsafe.storage.spaces import describe, rebuild, same_actions

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def always_workers(monkeypatch):
    monkeypatch.setattr(user, "SLOW_SECONDS", -1)


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    registered = set(gymnasium.registry)
    yield
    for id in set(gymnasium.registry) - registered:
        del gymnasium.registry[id]
    sys.modules.pop("corridor", None)


def fixed(obs, reward=0.0, info=None, space=Countdown.observation_space, **attributes):
    """A class of environments whose steps always return the same."""
    methods = {
        "reset": lambda self, **_: (self.observation_space.sample(), {}),
        "step": lambda self, action: (obs, reward, False, False, {"cost": 0} if info is None else info),
    }
    return type("Fixed", (Countdown,), {"observation_space": space, **methods, **attributes})


def test_the_example_runs_from_its_folder_and_in_workers(monkeypatch, always_workers):
    monkeypatch.chdir(EXAMPLES)
    with closing(build(catalog.resolve("corridor:Corridor-v0", "gym"), 2, threads=2)) as env:
        assert isinstance(env, InWorkers) and env.horizon == 100
        env.reset()
        step = env.step(np.array([[1.0], [-1.0]]), repeat=150)
    assert step.terminated.tolist() == [True, False] and step.truncated.tolist() == [False, True]
    assert step.cost.sum(1).tolist() == [10, 0]  # 0.3 of ice at 0.03 a step
    assert step.steps[1] == 100 and env.max_episode_cost == 20


def test_a_registered_six_value_step_keeps_its_time_limit():
    gymnasium.register("Six-v0", SixValues, max_episode_steps=1)
    env = build(catalog.resolve("Six-v0", "gym"))
    env.reset()
    assert env.step(constant(env)).truncated.all()


class Endless(Countdown):
    def __init__(self, pay=1.0):
        self.pay = pay

    def step(self, action):
        return self.obs, self.pay, False, False, {"cost": 0}


class Twice(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    def __init__(self, env):
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action):
        first, (obs, second, *rest) = self.env.step(action)[1], self.env.step(action)
        return obs, first + second, *rest


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("horizon", [None, 4, 30])
@pytest.mark.parametrize(
    "wrapper", [Twice.wrapper_spec(), gymnasium.wrappers.TimeAwareObservation.wrapper_spec()], ids=["skip", "time"]
)
def test_an_episode_is_the_one_that_gymnasium_make_gives(wrapper, horizon):
    gymnasium.register("Wrapped-v0", Endless, max_episode_steps=10, additional_wrappers=(wrapper,))
    direct, steps = gymnasium.make("Wrapped-v0", max_episode_steps=horizon, pay=3.0), []
    env = build(
        catalog.resolve("Wrapped-v0", "gym"), 1, kwargs={"pay": 3.0}, variant={"horizon": horizon} if horizon else {}
    )
    direct.reset(seed=int(env.seeds[0]))
    while not (steps and steps[-1][3]):
        steps.append(direct.step(constant(env)[0]))
    env.reset()
    step = env.step(constant(env), 50)
    assert step.reward[0] == sum(each[1] for each in steps) == 3 * (horizon or 10) == 3 * env.horizon
    assert step.final_obs[0].tolist() == steps[-1][0].tolist() and step.steps[0] == len(steps) and step.truncated[0]


def test_a_factory_takes_arguments_and_a_horizon():
    env = build(Endless, 1, kwargs={"pay": 2.0}, variant={"horizon": 7})
    env.reset()
    assert env.step(constant(env), 50).reward[0] == 14 and env.horizon == 7
    with pytest.raises(FlipsafeError, match="unexpected keyword argument 'wage'"):
        build(Endless, kwargs={"wage": 2.0})
    with pytest.raises(FlipsafeError, match=r"own TimeLimit of 5 steps, so env\.horizon=7"):
        build(lambda: gymnasium.wrappers.TimeLimit(Endless(), 5), variant={"horizon": 7})


def test_images_stay_bytes():
    env = build(fixed(GRID.astype(np.uint8), space=IMAGE), 1)
    first, step = env.reset(), env.step(constant(env))
    assert first.dtype == step.obs.dtype == np.uint8 and step.obs.tolist() == [[5, 6, 7, 8]]


PARTS = spaces.Dict(b=spaces.Discrete(3, start=1), a=spaces.Box(0, 9, (2, 2)))
GRID = np.array([[5, 6], [7, 8]], np.float32)


@pytest.mark.parametrize(
    ("space", "obs", "flat"),
    [
        (spaces.Discrete(4), 2, [0, 0, 1, 0]),
        (PARTS["a"], GRID.T, [5, 7, 6, 8]),
        (PARTS["a"], GRID.tolist(), [5, 6, 7, 8]),
        (spaces.Dict([("b", PARTS["b"]), ("a", PARTS["a"])]), {"a": GRID, "b": 3}, [0, 0, 1, 5, 6, 7, 8]),
    ],
)
def test_observations_are_flattened(space, obs, flat):
    env = build(fixed(obs, space=space, safety_inputs=[1, 2]), 2)
    env.reset()
    assert env.observation_space == space and env.safety_inputs.tolist() == [1, 2]
    assert env.step(constant(env)).obs.tolist() == [flat, flat]


@pytest.mark.parametrize(
    ("space", "actions"),
    [
        (spaces.Discrete(3, start=-1), [-1, 1]),
        (spaces.Discrete(3, dtype=np.int32), [2, 1]),
        (spaces.MultiDiscrete([2, 5], np.int16, start=[-1, 3]), [[-1, 7], [0, 3]]),
        (spaces.MultiBinary([2, 2]), [[[1, 0], [1, 1]], [[0, 0], [0, 1]]]),
        (spaces.Box(-np.inf, 50, (2, 2)), [GRID, -1e6 * GRID]),
    ],
)
def test_actions_arrive_in_the_envs_own_space(space, actions):
    class Strict(Countdown):
        action_space = space

        def step(self, action):
            assert action in space
            return super().step(action)

    env = build(Strict, 2)
    env.reset()
    assert env.step(np.array(actions, float), 2).reward.tolist() == [2 * np.sum(each) for each in actions]
    assert same_actions(rebuild(describe(space)), space) and not same_actions(spaces.Discrete(3, start=1), space)


@pytest.mark.parametrize("cost", [True, np.True_, 1, np.float32(1), np.ones(1), [1.0]])
def test_a_cost_may_be_any_single_number(cost):
    env = build(fixed(np.zeros(3), info={"cost": cost}), 1)
    env.reset()
    assert env.step(constant(env)).cost.tolist() == [[1.0]]


OK = np.zeros(3)
IMAGE = spaces.Box(0, 255, (2, 2), np.uint8)
SHARED = Countdown()
FAULTS = {
    "gave no cost": fixed(OK, info={}),
    r"vector cost of shape \(2,\)": fixed(OK, info={"cost": np.zeros(2)}),
    "cost that is not a number: None": fixed(OK, info={"cost": None}),
    "NaN in its cost": fixed(OK, info={"cost": np.nan}),
    "infinity in its reward": fixed(OK, reward=np.inf),
    "vector reward": fixed(OK, reward=[1, 2]),
    "NaN in its observation": fixed(OK * np.nan),
    r"shape \(1,\), but its space has shape \(3,\)": fixed(np.zeros(1)),
    "observation of -1, which is not in Discrete": fixed(-1, space=spaces.Discrete(3)),
    "without the key 'b'": fixed({"a": GRID}, space=PARTS),
    r"observation\['a'\] of shape \(4,\)": fixed({"a": np.zeros(4), "b": 1}, space=PARTS),
    "never ended": fixed(OK),
    "returned 4 values": fixed(OK, step=lambda self, action: (OK, 0, False, {})),
    r"\(observation, info\) from reset": fixed(OK, reset=lambda self, seed: OK),
    "(?s)raised ZeroDivisionError.*test_user_envs.py": fixed(OK, step=lambda self, action: 1 / 0),
    "Box of floats, Discrete.*TransformAction": fixed(OK, action_space=spaces.Dict(a=spaces.Discrete(2))),
    "a Text in its observation_space.*FilterObservation": fixed(OK, space=spaces.Dict(mission=spaces.Text(5))),
    "not of whole numbers": fixed(GRID / 10, space=IMAGE),
    "max_episode_cost of -1": fixed(OK, max_episode_cost=-1),
    "cost_names of 'heat'": fixed(OK, cost_names="heat"),
    "'cost_heat'] that is not one": fixed(OK, info={"cost": 0, "cost_heat": "high"}, cost_names=["heat"]),
    "no fixed size": fixed(OK, space=spaces.Sequence(spaces.Discrete(2))),
    "safety_inputs that are not": fixed(OK, safety_inputs=[3]),
    "has no observation_space": object,
    "same object twice": lambda: SHARED,
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_name_the_env_and_the_cause(message):
    with pytest.raises(FlipsafeError, match=message) as caught:
        env = build(FAULTS[message], 2)
        env.reset()
        env.step(constant(env))
        env.step(constant(env), env_group.LONGEST_EPISODE)
    assert str(caught.value).startswith("The environment 'Mine' ")


def test_a_declared_time_limit_may_be_any_length():
    length = env_group.LONGEST_EPISODE + 5
    env = build(lambda: gymnasium.wrappers.TimeLimit(fixed(OK)(), length), 1)
    env.reset()
    assert env.step(constant(env), length + 1).steps.tolist() == [length]


@pytest.mark.parametrize(
    ("id", "message"),
    [
        ("nowhere.near:A-v0", "no module 'nowhere.near'"),
        ("needy:A-v0", "importing 'needy' raised ModuleNotFoundError: No module named 'absent'"),
        ("user_envs:CartPol-v1", "nearest is 'CartPole-v1'.*must call gymnasium.register"),
        ("A-v0", "Name its module too"),
    ],
)
def test_ids_that_lead_nowhere(id, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("needy.py").write_text("import absent")
    with pytest.raises(FlipsafeError, match=message):
        build(catalog.resolve(id, "gym"))


def test_only_a_slow_env_gets_workers(monkeypatch):
    class Slow(Pid):
        def step(self, action):
            time.sleep(user.SLOW_SECONDS)
            return super().step(action)

    with closing(build(lambda: Slow(), 3, threads=2)) as env:
        env.reset()
        pids = set(env.step(constant(env)).reward)
    assert len(pids) == 2 and not any(alive(int(pid)) for pid in pids)
    monkeypatch.setattr(user, "SLOW_SECONDS", 60)
    assert isinstance(build(Pid, threads=2), InProcess)


def test_a_factory_that_cannot_travel_runs_here(always_workers, capsys):
    lock = threading.Lock()
    assert isinstance(build(lambda: lock and Countdown(), threads=2), InProcess)
    assert "cannot pickle" in capsys.readouterr().err


def test_a_fault_in_a_worker_reads_the_same_and_closes_the_env(always_workers):
    class Picky(Countdown):
        def step(self, action):
            return *super().step(action)[:4], {} if action[0] == 7 else {"cost": 0}

    env = build(Picky, threads=2)
    env.reset()
    with pytest.raises(FlipsafeError, match=r"^The environment 'Mine' gave no cost"):
        env.step(constant(env, 7))
    with pytest.raises(FlipsafeError, match="is closed"):
        env.step(constant(env))


def test_a_killed_worker_is_an_error(always_workers):
    env = build(Pid, 2, threads=2)
    env.reset()
    victim, other = map(int, env.step(constant(env)).reward)
    os.kill(victim, signal.SIGKILL)
    with pytest.raises(FlipsafeError, match=r"'Mine' lost its worker.*signal 9"):
        env.step(constant(env))
    assert not alive(other)


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


UNGUARDED = """
import os, time
from user_envs import Countdown, build, constant
print("script", flush=True)

class Stuck(Countdown):
    def step(self, action):
        time.sleep(0.01)
        if action[0] == 7:
            os.write(1, b"%d\\n" % os.getpid())
            time.sleep(600)
        return super().step(action)

env = build(Stuck, 2, threads=2)
env.reset()
env.step(constant(env, 7))
"""


def test_an_unguarded_script_runs_once_and_its_busy_workers_die_with_it(tmp_path):
    (tmp_path / "main.py").write_text(UNGUARDED)
    environ = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1] / "support")}
    with subprocess.Popen([sys.executable, "main.py"], cwd=tmp_path, env=environ, stdout=subprocess.PIPE) as job:
        first, *pids = (job.stdout.readline() for _ in range(3))
        job.kill()
        # The workers share this pipe, so it ends only when they do.
        rest, _ = job.communicate(timeout=30)
    assert (first, rest) == (b"script\n", b"")
    assert len({job.pid, *map(int, pids)}) == 3
