"""Policies on tensors, and their exported models under onnxruntime, against `act` with the same random numbers."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from policy_zoo import DISCRETE, ZOO, Leaky, neural, shielded

import flipsafe
from flipsafe import Chance, FlipsafeError
from flipsafe.conf.schema import ExportConfig
from flipsafe.jobs import export as job
from flipsafe.models.config import CNN, GRU
from flipsafe.policies.base import Context
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.tensors import Noise, TensorContext, as_tensors
from flipsafe.storage.checkpoint import Checkpoint
from flipsafe.storage.sources import open_source

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime loads
onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")

from flipsafe.storage.onnx_policy import MEANINGS, ActModule  # noqa: E402

# An export takes seconds, so two policies stand for the zoo. FLIPSAFE_EXPORT_ALL=1 exports all of it.
EXPORTED = {
    "shield": lambda r: shielded(r, neural(r, DISCRETE, repeat=2, budget=10.0), 4, 0.6, unit=2.5),
    "models": lambda r: Mixture(
        [
            Mixture(
                [neural(r, model=Leaky(), sharp=0), neural(r, model=CNN(channels=[2]), sharp=0)], [0.3, 0.7], "step"
            ),
            neural(r, repeat=3, model=GRU(), sharp=0, squash=True),
        ],
        [0.6, 0.4],
    ),
} | (ZOO if os.environ.get("FLIPSAFE_EXPORT_ALL") else {})


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A policy of EXPORTED, and the path of its model."""
    done = {}

    def export(case):
        if case not in done:
            policy, folder = EXPORTED[case](np.random.default_rng(0)), tmp_path_factory.mktemp("export")
            Checkpoint(policy, "Test-v0", "gym", Chance(budget=10.0), kwargs={"map": str(folder)}).save(
                folder / "policy.safetensors"
            )
            done[case] = policy, job.export(ExportConfig(str(folder), model="policy_zoo:Leaky"))
        return done[case]

    return export


class Scripted:
    """Stands in for a generator, and gives one episode the numbers that the model gets."""

    def __init__(self, feeds, row):
        self.given = {name: feeds[name][row : row + 1] for name in ("normal", "gumbel", "toss")}

    def standard_normal(self, shape, dtype):
        return self.given["normal"]

    def standard_exponential(self, shape):
        return np.exp(-self.given["gumbel"][:, : shape[1]].astype(float))

    def random(self, count):
        toss = self.given["toss"]
        self.given["toss"] = (toss - 0.4) / 0.6  # for the inner toss of "step coin within step coin"
        return toss


def assert_acts_alike(policy, run, count=12):
    """`run` maps the inputs of a step to its outputs."""
    rng = np.random.default_rng(1)
    feeds = {name: x.numpy() for name, x in zip(MEANINGS, ActModule(policy).example(count), strict=True)}
    feeds["coin"], cost = np.float32(np.arange(count) + 0.5) / count, np.zeros(count, np.float32)
    feeds["held"] += 99
    episodes = [Context.begin(1, policy.action_space, rng, state_size=policy.state_size) for _ in range(count)]
    taken = set()
    for step in range(9):
        obs = rng.uniform(-1, 1.1, (count, 6)) * rng.choice([1, 30], (count, 6), p=[0.95, 0.05])
        feeds |= {"obs": np.float32(obs), "spent": feeds["spent"] + cost, "step": np.full(count, step)}
        for name, draw in (("normal", rng.normal), ("gumbel", rng.gumbel), ("toss", rng.uniform)):
            feeds[name] = np.float32(draw(size=feeds[name].shape))
        feeds |= zip(("held", "state"), run(feeds), strict=False)
        assert feeds["held"].dtype == (np.float32 if isinstance(policy.action_space, spaces.Box) else np.int64)
        for row, episode in enumerate(episodes):
            episode.coin[0], episode.rng = feeds["coin"][row], Scripted(feeds, row)
            policy._episode = episode
            action = policy.act(feeds["obs"][row], cost[row])
            assert policy.action_space.contains(np.asarray(action))
            np.testing.assert_allclose(feeds["held"][row], action, rtol=1e-5, atol=1e-5)
        cost = np.float32(rng.choice([0, 0.5, 2.5], count))
        taken.add(feeds["held"].tobytes())
    assert len(taken) > 1


def runner(path):
    session = onnxruntime.InferenceSession(path)
    return lambda feeds: session.run(None, {given.name: feeds[given.name] for given in session.get_inputs()})


@pytest.mark.parametrize("case", ZOO)
def test_a_policy_acts_on_tensors_as_on_arrays(case):
    policy = ZOO[case](np.random.default_rng(0))
    module = ActModule(policy)
    assert_acts_alike(policy, lambda feeds: [x.numpy() for x in module(*map(torch.tensor, feeds.values()))])


@pytest.mark.parametrize("case", ["shielded components", "unlike members"])
def test_no_tensor_is_made_on_another_device(case):
    policy = as_tensors(ZOO[case](np.random.default_rng(0)))
    obs, spent, step, held, coin, *noise, state = ActModule(ZOO[case](np.random.default_rng(0))).example()
    with torch.device("meta"):  # which a tensor gets if its maker names no device
        decision = policy.decide(obs, TensorContext(step, spent, coin, held, Noise(*noise), True, state))
    assert {x.device.type for x in (decision.action, *decision.extras.values())} == {"cpu"}


@pytest.mark.parametrize("case", EXPORTED)
def test_the_model_acts_as_the_policy_does(case, exported):
    policy, path = exported(case)
    assert_acts_alike(policy, runner(path))
    assert not re.search(rb"\.py|site-packages|" + re.escape(os.fsencode(path.parent)), path.read_bytes())


@pytest.mark.parametrize(
    ("case", "opset", "inputs", "outputs"),
    [
        ("shield", 17, "obs spent step held gumbel", "action"),
        ("models", 18, "obs step held coin toss normal state", "action next_state"),
    ],
)
def test_a_model_has_only_the_inputs_that_it_reads(case, opset, inputs, outputs, exported):
    model = onnx.load(exported(case)[1])
    assert [" ".join(x.name for x in side) for side in (model.graph.input, model.graph.output)] == [inputs, outputs]
    assert [x.version for x in model.opset_import] == [opset]
    assert {"task", "risk", "observation_space", "action_space"} <= {x.key for x in model.metadata_props}


def test_a_budget_spent_in_float32_pennies_is_not_overdrawn(exported):
    run, rng = runner(exported("shield")[1]), np.random.default_rng(0)
    feeds = {"obs": np.float32(rng.random((200, 6))), "gumbel": np.float32(rng.gumbel(size=(200, 4)))}
    feeds |= dict.fromkeys(("step", "held"), np.zeros(200, np.int64))
    pennies = np.cumsum(np.full(1000, 0.01, np.float32))[-1]
    exact, summed, over = (run(feeds | {"spent": np.full(200, x, np.float32)})[0] for x in (10, pennies, 10.01))
    assert pennies > 10.0001 and (summed == exact).all() and (over != exact).any()


def test_nested_tosses_pick_each_member_as_often_as_its_weights_say():
    rng = np.random.default_rng(0)
    a, b, c = (replace(neural(rng, DISCRETE), action_set=np.full(4, action)) for action in range(3))
    module = ActModule(Mixture([Mixture([a, b], [0.25, 0.75], "step"), c], [0.4, 0.6], "step"))
    feeds = dict(zip(MEANINGS, module.example(1000), strict=True)) | {"toss": (torch.arange(1000) + 0.5) / 1000}
    assert module(*feeds.values())[0].bincount().tolist() == [100, 300, 600]


def test_the_manuals_loop_runs_a_model(exported):
    manual, names = (Path(__file__).parents[2] / "docs" / "export.md").read_text(), {}
    exec(re.search(r"```python\n(import numpy as np\n\n\nclass .*?)```", manual, re.DOTALL)[1], names)
    for case in ("shield", "models"):
        (policy, path), rng = exported(case), np.random.default_rng(0)
        model = names["Episode"](onnxruntime.InferenceSession(path), rng, sample=False)
        policy.reset(sample=False)
        model.coin[0] = policy._episode.coin[0] = 0.9
        for cost in (0, 6, -6, 6, 0, 0, 0, 0, 0):
            obs = rng.random(6)
            np.testing.assert_allclose(model.act(obs, cost), policy.act(obs, cost), atol=1e-5)


@pytest.mark.parametrize("case", ["shield", "models"])
def test_an_export_is_a_policy_again_and_a_mixture_holds_it(case, exported, tmp_path):
    policy, path = exported(case)
    stored = open_source(path).stored
    assert (stored.task, stored.risk, stored.policy.repeat) == ("Test-v0", Chance(budget=10.0), policy.repeat)
    replace(stored, policy=Mixture([stored.policy], [1.0])).save(tmp_path / "mixture")
    reopened, rng = flipsafe.load(tmp_path / "mixture"), np.random.default_rng(0)
    # With this seed the episode's coin picks the GRU, and no toss comes between the draws of noise.
    for own in (policy, reopened):
        own.reset(4, sample=case == "shield")
    for obs in rng.random((9, 6)):
        np.testing.assert_allclose(reopened.act(obs, 2.0), policy.act(obs, 2.0), atol=1e-5)
    with pytest.raises(FlipsafeError, match="from elsewhere"):
        job.export(ExportConfig(str(tmp_path / "mixture")))


def test_an_export_of_the_first_release_acts_as_its_policy_does():
    tests, rng = Path(__file__).parents[1], np.random.default_rng(0)
    model, policy = open_source(tests / "support/export_v1.onnx").stored, Checkpoint.load(tests / "formats/v1/flip")
    assert (model.task, model.backend, model.risk) == (policy.task, policy.backend, policy.risk)
    for own in (model, policy):
        own.policy.reset(0, sample=False)
    for obs in rng.random((6, *policy.policy.observation_space.shape)):
        np.testing.assert_allclose(model.policy.act(obs, 0.5), policy.policy.act(obs, 0.5), atol=1e-5)


def test_only_flipsafes_own_export_is_overwritten(exported, tmp_path, monkeypatch):
    path = exported("shield")[1]
    model, theirs = onnx.load(path), onnx.load(path)
    theirs.producer_name, out = "pytorch", tmp_path / "out.onnx"
    config = ExportConfig(str(path.parent), str(out))
    for content in (b"", b"my notes\n", path.with_suffix(".safetensors").read_bytes(), theirs.SerializeToString()):
        out.write_bytes(content)
        with pytest.raises(FlipsafeError, match="is no model that flipsafe exported"):
            job.export(config)
        assert out.read_bytes() == content
    out.write_bytes(exported("models")[1].read_bytes())
    monkeypatch.setattr("flipsafe.storage.onnx_policy.as_model", lambda checkpoint: model)
    assert job.export(config).read_bytes() == path.read_bytes()


def test_a_missing_checkpoint_or_extra_is_named(tmp_path, monkeypatch):
    with pytest.raises(FlipsafeError, match="checkpoint="):
        job.export(ExportConfig())
    with pytest.raises(FlipsafeError, match="holds no policy"):
        job.export(ExportConfig(str(tmp_path)))
    monkeypatch.setattr(job, "find_spec", lambda name: None)
    with pytest.raises(FlipsafeError, match="pip install onnx"):
        job.export(ExportConfig(str(tmp_path)))
    assert not list(tmp_path.iterdir())
