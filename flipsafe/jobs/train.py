"""`flipsafe train`: train one policy, then measure it on fresh episodes."""

from pathlib import Path

from flipsafe.conf.defaults import Factory, thread_count
from flipsafe.conf.schema import TrainConfig
from flipsafe.jobs.evaluate import measure
from flipsafe.report import console
from flipsafe.report.publish import publish
from flipsafe.risk.measures import Risk, standard_measures
from flipsafe.risk.results import PolicyResult
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.run import FINISHED, FREE, INIT, fit, is_finished, prepare, try_out  # noqa: F401
from flipsafe.runner.seeds import Stream, stream
from flipsafe.runner.trainer import Row
from flipsafe.storage.checkpoint import Checkpoint
from flipsafe.storage.folder import claim, read_json


def train(config: TrainConfig | None = None, factory: Factory | None = None) -> PolicyResult:
    """Train, or resume the run in `config.out`. `factory` makes one of the user's own environments."""
    config, task = prepare(config or TrainConfig(), factory)
    folder, risk = Path(str(config.out)), config.risk
    with console.progress("Training", config.steps or 1) as advance:
        fit(config, task, lambda row: advance(row["steps"] or 0, _status(row, risk)))
    with claim(folder, config, FREE):
        if warning := read_json(folder / FINISHED)["warning"]:
            console.say(warning, "yellow")
        evaluator = Evaluator(task, standard_measures(risk), thread_count(config))
        seed = stream(config.seed, Stream.FINAL, int(config.steps or 0))
        result = measure(Checkpoint.load(folder), str(folder), evaluator, int(config.episodes or 0), seed, folder)
        publish(result)
    return result


def _status(row: Row, risk: Risk) -> str:
    returns = "-" if row["episode/return"] is None else f"{row['episode/return']:.4g}"
    return f"return {returns}  risk {risk.format(row['risk/estimate'] or 0)}  limit {risk.format(risk.limit)}"
