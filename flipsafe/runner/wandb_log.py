"""`wandb=PROJECT`: a run's settings and metrics in Weights & Biases."""

import secrets
import sys
from pathlib import Path

from flipsafe.conf.schema import TrainConfig
from flipsafe.errors import FlipsafeError
from flipsafe.runner.callbacks import Callback, Evaluated, Update
from flipsafe.storage.board import run_name
from flipsafe.storage.files import read_json, write_json
from flipsafe.storage.settings import settings_of

RUN_ID = "wandb.json"


class WandbLog(Callback):
    def __init__(self) -> None:
        try:
            import wandb
        except ImportError:
            raise FlipsafeError("The key wandb needs Weights & Biases: pip install 'flipsafe[wandb]'.") from None
        self.wandb = wandb

    def on_start(self, config: TrainConfig) -> None:
        folder = Path(str(config.out))
        if not (folder / RUN_ID).exists():
            write_json(folder / RUN_ID, {"id": secrets.token_hex(6)})  # so that a resumed run stays one run there
        try:
            self.run = self.wandb.init(
                project=config.wandb,
                id=read_json(folder / RUN_ID, dict, ["id"], "Delete it to start a new W&B run.")["id"],
                resume="allow",
                name=run_name(folder),
                dir=folder,
                config=settings_of(config),
                reinit="create_new",  # leaves alone a run that the caller has open
            )
        except self.wandb.Error as error:
            raise FlipsafeError(
                f"Weights & Biases did not start: {str(error).rstrip('.')}. WANDB_MODE=offline logs to the folder only."
            ) from None
        # Not W&B's own step, which may never go back, as it does after a resume from an earlier save.
        self.run.define_metric("*", step_metric="steps")

    def on_update(self, event: Update) -> None:
        self.run.log({key: x for key, x in event.metrics.items() if key != "wall_time"})

    def on_evaluation(self, event: Evaluated) -> None:
        if event.final:
            self.run.summary["evaluation"] = read_json(event.folder / "evaluation.json")

    def on_end(self) -> None:
        self.run.finish(exit_code=int(sys.exception() is not None))
