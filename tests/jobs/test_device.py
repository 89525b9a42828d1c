"""`device=cuda`, on a GPU if there is one, and always on a stand-in that keeps a GPU's rules."""

from contextlib import nullcontext

import pytest
import torch
from flipsafe.report.metrics import read_metrics
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import flipsafe
from flipsafe.jobs.train import fit, prepare

CUDA = torch.device("cuda")


def on_gpu(tensor):
    return getattr(tensor, "on_gpu", False)


class StandIn(TorchFunctionMode):
    """Marks the tensors that would be on a GPU. As there, they cannot meet a CPU's tensor or become NumPy's."""

    products = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(map(on_gpu, tensors))
        if function == torch.Tensor.device.__get__:
            return CUDA if there else function(*args)
        if name == "to" and isinstance(args[1], str | torch.device):
            args, kwargs = args[:1], {"device": args[1], "copy": True}
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]) == CUDA, "cpu"
        elif there and name == "numpy":
            assert kwargs.get("force"), "a GPU's tensor was read as an array"
        elif there and name not in ("copy_", "__getitem__"):
            assert all(on_gpu(tensor) or not tensor.dim() for tensor in tensors), f"{name} mixes devices"
        self.products += there and name == "addmm"
        result = function(*args, **kwargs)
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor) and name != "copy_":
                leaf.on_gpu = there
        return result


@pytest.fixture(params=["stand-in", "real"])
def gpu(request, monkeypatch):
    if request.param == "stand-in":
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        return StandIn()
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return nullcontext()


def test_the_stand_in_keeps_a_gpus_rules():
    with StandIn():
        there = torch.ones(2, device="cuda") * 2
        with pytest.raises(AssertionError, match="mixes"):
            there + torch.ones(2)
        with pytest.raises(AssertionError, match="array"):
            there.numpy()
        assert there.to("cpu").numpy().tolist() == [2, 2]


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": flipsafe.PPOLag()},
        {"algo": flipsafe.CPO()},
        {"algo": flipsafe.PCPO(), "shield": flipsafe.BarrierConfig()},
        {"algo": flipsafe.Assured()},
    ],
    ids=lambda settings: settings["algo"].name,
)
def test_a_run_moves_between_devices(settings, gpu, tmp_path):
    env = flipsafe.EnvConfig("Planning2D-v0")
    for steps, device in ((2048, "cuda"), (4096, "cpu"), (6144, "cuda")):
        config = flipsafe.TrainConfig(env, out=str(tmp_path), threads=1, steps=steps, episodes=2, **settings)
        config.device = device
        with gpu:
            fit(*prepare(config))
    assert [row["steps"] for row in read_metrics(tmp_path)] == list(range(1024, 6145, 1024))
    assert flipsafe.load(tmp_path).act([0] * 6).shape == (2,)
    assert getattr(gpu, "products", 1) > 0
