"""The precision of the learner's matrix products, and the threads that they use."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from flipsafe.models.config import CNN, MLP, ModelConfig


def gradient_dtype(device: str, model: ModelConfig) -> torch.dtype:
    """The precision of minibatch gradients: bfloat16 where the device multiplies it natively.

    Rounding would pile up in a memory, and a user's module may not expect it.
    """
    if device == "cpu":
        native = torch.cpu.get_capabilities().get("avx512_bf16")
    else:
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if native and type(model) in (MLP, CNN) else torch.float32


@contextmanager
def small_products() -> Iterator[None]:
    """One thread for each: they are too small to share out, and a split product may round differently.

    Permission to use bfloat16 sends float32 products to oneDNN, which on AMD's CPUs is twice as fast as MKL and does
    not use the permission. Where it does, the permission is withdrawn: trust-region steps need every digit.
    """
    backend = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    threads, precision = torch.get_num_threads(), backend.fp32_precision
    torch.set_num_threads(1)
    repeatable, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True  # a GPU's convolutions
    try:
        backend.fp32_precision = "bf16"
        probe = torch.linspace(0, 1, 1024 * 96).view(1024, 96)
        if not torch.equal(probe @ torch.eye(96), probe):
            backend.fp32_precision = "ieee"
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
        backend.fp32_precision, torch.backends.cudnn.deterministic = precision, repeatable
