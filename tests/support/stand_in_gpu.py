"""A GPU's rules on the CPU: tensors of two devices never meet, and a graph replays operations but no Python."""

from contextlib import nullcontext

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda")
CROSSING = ("copy_", "__getitem__", "__set__", "_has_compatible_shallow_copy_type")  # may take both devices' tensors
WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "equal")  # would wait for the GPU


def tensors_in(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


class StandIn(TorchFunctionMode):
    """Marks the memory that would be a GPU's."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = tensors_in(args, kwargs)
        there = any(map(on_gpu, tensors))
        if there and function in (torch.Tensor.device.__get__, torch.Tensor.is_cuda.__get__):
            return CUDA if function == torch.Tensor.device.__get__ else True
        if name == "_parse_to":
            return function(*args, **kwargs)
        kwargs.pop("pin_memory", None)
        if name == "cpu" or (name == "to" and args[1:] and isinstance(args[1], str | torch.device)):
            function, args, kwargs = torch.Tensor.to, args[:1], {"device": args[1] if name == "to" else "cpu"}
        if kwargs.get("device") is not None:
            wanted = torch.device(kwargs["device"]).type == "cuda"
            result = function(*args, **kwargs | {"device": "cpu"})
            if wanted != there:
                result = result.clone()
            result.untyped_storage().on_gpu = wanted
            return result
        if there and name in ("numpy", "__array__"):
            assert kwargs.get("force"), "a GPU's tensor was read as an array"
            return function(*args, **kwargs).copy()
        if there and name not in CROSSING:
            assert all(on_gpu(tensor) or not tensor.dim() for tensor in tensors), f"{name} mixes devices"
        result = function(*args, **kwargs)
        if there and name != "copy_":
            for tensor in tensors_in(result):
                tensor.untyped_storage().on_gpu = True
        return result


class Graph(TorchDispatchMode):
    """Records operations with their very tensors and numbers. That runs them, so the first replay has no more to do."""

    def capture_begin(self, **options):
        self.operations, self.fresh = [], True
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ not in WAITING, f"{operation} cannot be captured"
        result = operation(*args, **kwargs or {})
        if not operation.is_view:
            self.operations.append((operation, args, kwargs or {}, tensors_in(result)))
        return result

    def replay(self):
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for operation, args, kwargs, results in [] if self.fresh else self.operations:
                for old, new in zip(results, tensors_in(operation(*args, **kwargs)), strict=True):
                    old.data.copy_(new)
        self.fresh = False


class Stream:
    def __init__(self, device):
        self.device = device

    def wait_stream(self, other):
        pass


def install(monkeypatch):
    """Returns the context within which `cuda` is the stand-in."""
    fakes = {"Stream": Stream, "current_stream": Stream, "stream": nullcontext, "CUDAGraph": Graph}
    for name, fake in (fakes | {"device_count": lambda: 1, "get_device_capability": lambda device: (7, 0)}).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    on_cpu = torch.Generator
    monkeypatch.setattr(torch, "Generator", type("Generator", (), {"__new__": lambda cls, device: on_cpu()}))
    return StandIn()
