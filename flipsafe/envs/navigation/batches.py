"""MuJoCo's batches through their C interface, so that a kernel can step one without coming back to Python."""

import ctypes
import weakref
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from llvmlite.binding import add_symbol
from numba import types

from flipsafe.envs.kernels import helper, intrinsic, pasted
from flipsafe.errors import FlipsafeError

ALL_STAGES = int(mujoco.mjtStage.mjSTAGE_ACC)
PARTS = {
    "qpos": mujoco.mjtState.mjSTATE_QPOS,
    "qvel": mujoco.mjtState.mjSTATE_QVEL,
    "qacc": mujoco.mjtState.mjSTATE_WARMSTART,
    "ctrl": mujoco.mjtState.mjSTATE_CTRL,
    "mocap_pos": mujoco.mjtState.mjSTATE_MOCAP_POS,
    "mocap_quat": mujoco.mjtState.mjSTATE_MOCAP_QUAT,
}
# A batch of one simulation: addresses, sizes, and where each part begins in its state. A handle of 0 is no batch.
BATCH = np.dtype([(name, "i8") for name in ("handle", "state", "readings", "nstate", "nreadings", *PARTS)])

_library = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
_library.mjb_makeBatch.restype = _library.mjb_state.restype = _library.mjb_output.restype = ctypes.c_void_p
_library.mjb_error.restype = ctypes.c_char_p


def _for_kernels(name: str, numbers: int) -> Any:
    """A function of (batch, ids, and that many ints), called by name so that its caller can be cached."""
    add_symbol(name, ctypes.cast(getattr(_library, name), ctypes.c_void_p).value)
    return types.ExternalFunction(name, types.intc(types.intp, types.intp, *[types.intc] * numbers))


mjb_step, mjb_forward = _for_kernels("mjb_step", 3), _for_kernels("mjb_forward", 2)


class Config(ctypes.Structure):
    _fields_ = (("nthread", ctypes.c_int), ("persistent", ctypes.c_bool))


def make(model: mujoco.MjModel, owner: object) -> tuple[int, ...]:
    """The fields of a new `BATCH`, which lasts as long as `owner`."""
    message, config = ctypes.create_string_buffer(1000), Config(nthread=1)
    made = _library.mjb_makeBatch(ctypes.c_void_p(model._address), 1, ctypes.byref(config), message, len(message))
    if not made:
        raise FlipsafeError(f"The simulation could not start. {message.value.decode()}")
    handle = ctypes.c_void_p(made)
    weakref.finalize(owner, _library.mjb_deleteBatch, handle).atexit = False  # another thread may still be stepping it
    addresses = made, _library.mjb_state(handle), _library.mjb_output(handle, b"sensordata", None, None)
    whole = int(mujoco.mjtState.mjSTATE_INTEGRATION)
    starts = [mujoco.mj_stateSize(model, whole & int(part) - 1) for part in PARTS.values()]
    return *addresses, mujoco.mj_stateSize(model, whole), model.nsensordata, *starts


def error(batch: np.void) -> str:
    """What MuJoCo raised in the last call, if anything."""
    return _library.mjb_error(ctypes.c_void_p(int(batch["handle"])), 0).decode()


@intrinsic
def _view(typing: Any, address: Any, count: Any) -> Any:
    """As `numba.carray`, which a helper cannot call."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(signature.return_type)(context, builder)
        data, size = builder.inttoptr(args[0], array.data.type), context.get_constant(types.intp, 8)
        context.populate_array(array, data=data, shape=[args[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return types.float64[::1](types.int64, types.int64), build


@pasted
def state(batch: np.void) -> np.ndarray:
    return _view(batch["state"], batch["nstate"])


@pasted
def readings(batch: np.void) -> np.ndarray:
    return _view(batch["readings"], batch["nreadings"])


@helper
def step(batch: np.void, substeps: int, sense: bool) -> bool:
    """With `sense`, the readings are then those of the new state. Returns whether MuJoCo raised no error."""
    return mjb_step(batch["handle"], 0, 0, substeps, ALL_STAGES if sense else 0) == 0


@helper
def sense(batch: np.void) -> bool:
    """Bring the readings up to date. Returns whether MuJoCo raised no error."""
    return mjb_forward(batch["handle"], 0, 0, ALL_STAGES) == 0
