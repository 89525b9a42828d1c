"""The metrics that describe episodes, whatever the algorithm."""

import math

import numpy as np

from flipsafe.algos.common.batch import Batch, Metrics
from flipsafe.algos.common.constraint import part_tag
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import Risk
from flipsafe.state import Arrays

RECENT_EPISODES = 100


def limit_metrics(risk: Risk) -> Metrics:
    return {part_tag("risk/limit", single): float(single.limit) for single in risk.constraints()}


def info_metrics(batch: Batch) -> Metrics:
    return {f"info/{name}": mean for name, mean in batch.info.items() if math.isfinite(mean)}


def evaluation_metrics(evaluation: Evaluation, risk: Risk) -> Metrics:
    means = {f"eval/{name}": float(evaluation.columns[name].mean()) for name in episode_columns(risk)}
    return means | {part_tag("eval/risk", single): float(evaluation.mean(single)) for single in risk.constraints()}


def episode_columns(risk: Risk) -> list[str]:
    return ["return", "cost", "length", *(f"cost_{name}" for name in risk.limits)]


def with_new_episodes(recent: Arrays, batch: Batch) -> Arrays:
    """The last 100 whole episodes of each column, or all of the batch's if it has more."""
    count = max(RECENT_EPISODES, len(batch.episodes["return"]))
    return {name: np.r_[values, batch.episodes[name]][-count:] for name, values in recent.items()}
