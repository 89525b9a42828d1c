"""Your own code at each update and evaluation of a training run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flipsafe.components import locate
from flipsafe.errors import FlipsafeError

if TYPE_CHECKING:
    from flipsafe.algos.common.batch import Batch
    from flipsafe.conf.schema import TrainConfig
    from flipsafe.policies.base import Policy
    from flipsafe.risk.evaluation import Evaluation


@dataclass
class Event:
    """Where a run stands. One update's events share their `metrics`, which become its row of metrics.csv."""

    config: "TrainConfig"  # with every default filled in
    steps: int  # simulator steps so far
    metrics: dict[str, float]
    policy: "Policy"  # a copy: later updates leave it alone, and acting with it changes nothing
    stops: list[str] = field(default_factory=list, repr=False, kw_only=True)

    @property
    def folder(self) -> Path:
        return Path(str(self.config.out))

    def log(self, name: str, value: float) -> None:
        """Add the metric custom/<name> to this row."""
        self.metrics[f"custom/{name}"] = float(value)

    def stop(self, reason: str = "") -> None:
        """End the training after this update. The run is saved and evaluated, and the same command resumes it."""
        self.stops.append(reason)


@dataclass
class Update(Event):
    batch: "Batch"  # what the update learned from


@dataclass
class Evaluated(Event):
    evaluation: "Evaluation"
    final: bool = False  # whether it is the evaluation after the training, rather than one of `eval_every`


class Callback:
    """Override what you need."""

    def on_start(self, config: "TrainConfig") -> None:
        """The run holds its folder, `config.out`. Called again by each process that resumes it."""

    def on_evaluation(self, event: Evaluated) -> None:
        """After each evaluation of `eval_every`, before that update's `on_update`, and after the final one."""

    def on_update(self, event: Update) -> None:
        """After each update, before its metrics are written."""

    def on_end(self) -> None:
        """Last of all, also after an error or a signal."""


CallbackLike = Callback | type[Callback] | Callable[[Update], object] | str | Mapping[str, Any]


class _OnUpdate(Callback):
    def __init__(self, function: Callable[[Update], object]) -> None:
        self.function = function

    def on_update(self, event: Update) -> None:
        self.function(event)


def build_callback(given: CallbackLike) -> Callback:
    """From a callback, its class, a function for `on_update`, `my_module:Name`, or {name: my_module:Name, key: ...}."""
    arguments = dict(given) if isinstance(given, Mapping) else {"name": given}
    name = arguments.pop("name", None)
    found = locate(name) if isinstance(name, str) and ":" in name else name
    if isinstance(found, type) and issubclass(found, Callback):
        try:
            return found(**arguments)
        except TypeError as error:
            raise FlipsafeError(f"Cannot make the callback {found.__name__}: {error}.") from error
    if isinstance(found, type) or arguments or not (isinstance(found, Callback) or callable(found)):
        raise FlipsafeError(
            f"{given!r} is not a callback. Name a subclass of flipsafe.Callback or a function, as in "
            "'callbacks=[my_module:Name]'. A class takes arguments as {name: my_module:Name, patience: 3}."
        )
    return found if isinstance(found, Callback) else _OnUpdate(found)


def build_callbacks(config: "TrainConfig", more: Sequence[CallbackLike] = ()) -> list[Callback]:
    """Those that the config names, and then `more`."""
    callbacks = [build_callback(given) for given in (*config.callbacks, *more)]
    if config.wandb:
        from flipsafe.runner.wandb_log import WandbLog

        callbacks.append(WandbLog())  # last, to see what the others log
    return callbacks


@contextmanager
def started(callbacks: Sequence[Callback], config: "TrainConfig") -> Iterator[None]:
    with ExitStack() as stack:
        for callback in callbacks:
            callback.on_start(config)
            stack.callback(callback.on_end)
        yield
