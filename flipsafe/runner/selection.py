"""Keeps an earlier checkpoint as a run's policy, where training ended over its limit or well below its best.

The training's own metrics only say where to look. Episodes of their own decide, and the verdict plays yet others.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from flipsafe.algos.common.constraint import part_tag
from flipsafe.conf.defaults import preset, thread_count
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import NoRisk, Risk
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.seeds import Stream, stream
from flipsafe.runner.trainer import Trainer
from flipsafe.storage.checkpoint import Checkpoint
from flipsafe.storage.metrics import read_metrics
from flipsafe.storage.run_files import CHECKPOINTS

WINDOW = 0.03  # the share of training, before a checkpoint, whose metrics describe it
DOUBT = 0.95  # of a limit: an estimate above it leaves the last policy in doubt
SWING, LATE = 1.2, 0.85  # so does one this far above, in any batch after this share of training
COLLAPSE = 0.15  # a loss of this share of all the return that training gained
SURE = 0.98  # of a limit: a mean of fresh episodes under it counts as within
RIVALS = 4
FEWEST_EPISODES, ENOUGH_EPISODES = 100, 20_000


class Standing(NamedTuple):
    mean_return: float
    used: float  # the largest share of a limit


def keep_the_best(trainer: Trainer, final: Checkpoint) -> str:
    """Put a better checkpoint's policy in `final`, and say so."""
    config, shielded = trainer.config, isinstance(final.policy, Shielded)
    risk = NoRisk() if shielded else config.risk  # calibration sees to a shield's risk
    if not config.algo.keep_best:
        return ""
    saved = (trainer.folder / CHECKPOINTS).glob(f"step-{'[0-9]' * 12}.safetensors")
    files = {int(path.stem.removeprefix("step-")): path for path in saved}
    steps = rivals(read_metrics(trainer.folder), list(files), risk, getattr(config.algo, "margin", 0))
    if not steps:
        return ""
    steps = [max(steps)] if shielded else steps[:RIVALS]  # the latest barrier has learnt the most
    evaluator, seed = Evaluator(trainer.task, [risk], thread_count(config)), stream(config.seed, Stream.SELECTION)
    each = min(evaluator.budget.first, trainer.total * preset(trainer.task.family)["selection"])
    episodes = min(math.ceil(each / trainer.recent["length"].mean()), ENOUGH_EPISODES)
    if episodes < FEWEST_EPISODES:
        return ""
    policies = {None: final.policy} | {k: Checkpoint.load(files[k], config.model).policy for k in steps}
    kept = better(steps, risk, lambda k: evaluator.play(policies[k], episodes, seed))
    if kept is None:
        return ""
    final.policy = policies[kept]
    return f"The policy of step {kept:,} did better than the last one, and is the run's. The last is in {CHECKPOINTS}/."


def rivals(rows: Sequence[dict[str, float]], checkpoints: Sequence[int], risk: Risk, margin: float) -> list[int]:
    """The steps of the checkpoints that may be better than the last policy, the best first. Mostly there are none."""
    tags = {part_tag("risk/estimate", single): single.limit for single in risk.constraints()}
    rows = [row for row in rows if row.keys() >= {"episode/return", *tags}]
    if not rows:
        return []
    total = rows[-1]["steps"]

    def standing(steps: float) -> Standing | None:
        if not (near := [row for row in rows if steps - WINDOW * total <= row["steps"] <= steps]):
            return None
        used = (fmean(row[tag] for row in near) / (limit or 1e-300) for tag, limit in tags.items())
        return Standing(fmean(row["episode/return"] for row in near), max(used, default=0))

    last = standing(total)
    assert last is not None
    within = {steps: x for steps in checkpoints if steps < total and (x := standing(steps)) and x.used <= 1}
    # The margin widens where training cannot measure the risk well.
    aims = ((rows[-1].get(part_tag("risk/aim", single)), single.limit) for single in risk.constraints())
    noisy = any(aim is not None and aim < 0.99 * limit * (1 - margin) for aim, limit in aims)
    late = [row for row in rows if row["steps"] > LATE * total]
    swings = any(row[tag] > SWING * limit for row in late for tag, limit in tags.items())
    if last.used <= DOUBT and not (noisy or swings):
        lowest = min(row["episode/return"] for row in rows)
        best = max((x.mean_return for x in within.values()), default=lowest)
        good = best - COLLAPSE * (best - lowest)
        ending = min(last.mean_return, rows[-1]["episode/return"])  # a collapse may have just begun
        within = {k: x for k, x in within.items() if x.mean_return >= good > ending}
    return sorted(within, key=lambda steps: -within[steps].mean_return)


def better(steps: Sequence[int], risk: Risk, measure: Callable[[int | None], Evaluation]) -> int | None:
    """Which of these checkpoints to keep, or None for the last policy, which `measure(None)` plays."""
    last = measure(None)
    to_beat = last.returns.high if last.share_used(risk) <= SURE else -math.inf
    for k in steps:
        if (seen := measure(k)).share_used(risk) <= SURE and seen.returns.mean > to_beat:
            return k
        if last.share_used(risk) <= SURE:
            break  # the others earned less than this one
    return None
