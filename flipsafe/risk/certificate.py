"""From candidate policies to a mixture that is proved to be within every limit.

The LP favours lucky estimates, so the episodes that pick the candidates never enter a bound. They only
decide which few are measured again, and on how many episodes. Those fresh episodes fix the weights.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flipsafe.risk.evaluation import ALPHA, Evaluation
from flipsafe.risk.measures import Risk
from flipsafe.risk.mixing import best_weights, safest_weights
from flipsafe.risk.stopping import MOST_EPISODES, more

# The chance that a certificate is wrong. It is one side of a 95% interval, so that its bounds can end the report's
# intervals, and so that a run and the one rerun that it may advise together err at most 5% of the time.
ERROR = ALPHA
PLANNED = 0.8  # the share of the error for the planned episodes. The rest is for playing on, if they do not decide
SLACK = 0.13  # the share of a limit that the width of the bounds may use up
RESERVE = 0.03  # a share left unused, so that a validation seldom comes out above the limit by chance
MEASURABLE = 1.96 / 1000**0.5  # in standard deviations: the gain in return that 1,000 episodes can just show
SEARCH_ROUNDS = 6
# The step coin tries these shares of the weight that it found, in turn, each with its share of the error.
BACK_OFF = {1.0: 0.5, 0.8: 0.25, 0.0: 0.25}
FEWEST_EPISODES = 30

Weights = dict[int, float]  # by candidate
# Plays a mixture for a number of episodes that no earlier call has used.
Measure = Callable[[Weights, int], Evaluation]


@dataclass
class Certificate:
    weights: Weights
    certified: bool
    bounds: list[float]  # on the mixture's risk, for each of `risk.constraints()`; infinite if nothing can be proved
    episodes: int  # behind the bounds
    needed: int | None = None  # when not certified: the `max_episodes` that should do, if any would

    @property
    def bound(self) -> float:
        return self.bounds[0]


class Table:
    """Evaluations side by side. Each matrix has a row for each limit, and a column for each evaluation."""

    def __init__(self, risk: Risk, evaluations: Sequence[Evaluation]) -> None:
        self.risk, self.singles = risk, risk.constraints()
        self.provable = all(e.provable(single) for e in evaluations for single in self.singles)
        # Weights are chosen in the same way when nothing can be proved.
        self.evaluations = list(evaluations if self.provable else (e.with_guesses() for e in evaluations))
        self.limits = np.array([single.limit for single in self.singles])
        self.excess = np.array([[e.excess(single) for e in evaluations] for single in self.singles])
        self.exposure = np.array([[e.exposure(single) for e in evaluations] for single in self.singles])
        self.allowance = self.limits[:, None] * self.exposure
        scale = self.allowance.mean(1, keepdims=True)
        self.scale = np.where(scale > 0, scale, 1)
        # Risk has a price, or the LP would spend all that is left of a limit on a gain that nobody could measure.
        shares = (self.excess / self.scale).mean(0)
        price = MEASURABLE * evaluations[shares.argmin()].columns["return"].std()
        self.worth = np.array([e.columns["return"].mean() for e in evaluations]) - price * shares

    def bound(self, index: int, alpha: float, episodes: int | None = None) -> np.ndarray:
        return np.array([self.evaluations[index].excess_bound(single, alpha, episodes) for single in self.singles])

    def bounds(self, alpha: float) -> np.ndarray:
        return np.column_stack([self.bound(index, alpha) for index in range(len(self.evaluations))])

    def safest(self, excess: np.ndarray) -> np.ndarray:
        """The weights that keep furthest from the limits, each counted in proportion to its size."""
        return safest_weights(excess / self.scale)

    def best(self, excess: np.ndarray, spare: float) -> np.ndarray:
        """The best weights that leave a share of each limit unused, or else the safest."""
        weights = best_weights(self.worth, excess + spare * self.allowance)
        return self.safest(excess) if weights is None else weights

    def plan(self, weights: np.ndarray, alpha: float, most: int) -> list[int]:
        """Episodes for each, so that this mixture's bounds are likely to pass, and waste little of the limits."""
        plan = np.array([min(max(len(e), FEWEST_EPISODES), most) for e in self.evaluations])
        if not self.limits.all():
            return plan.tolist()  # no number would do
        gap, slack = -self.excess @ weights, SLACK * self.allowance @ weights
        room = np.maximum(gap / 2, np.where(gap > 0.99 * slack, slack, 1e-9 * slack))
        waste = np.zeros(self.excess.shape)
        stale = np.flatnonzero(weights).tolist()
        while True:
            for index in stale:
                waste[:, index] = weights[index] * (self.bound(index, alpha, plan[index]) - self.excess[:, index])
            tightest = (waste.sum(1) / room).argmax()
            # More episodes go where each one narrows the mixture's bound the most.
            use = waste[tightest] / plan * (plan < most)
            if waste[tightest].sum() <= room[tightest] or use.max() <= 0:
                return plan.tolist()
            stale = [use.argmax()]
            plan[use.argmax()] = min(more(plan[use.argmax()]), most)


def certify_episode_coin(
    risk: Risk, candidates: Sequence[Evaluation], measure: Measure, most_episodes: int
) -> Certificate | None:
    """Certify one toss per episode. None if no mixture's estimate is within the limits.

    Each of k shortlisted candidates gets a bound for each of m limits, at error ERROR / (k m). All hold at once, and
    then any weights that keep the bounds within the limits keep the risks within them.
    """
    table = Table(risk, candidates)
    if best_weights(table.worth, table.excess) is None:
        return None
    # What the estimates favour, and whichever safer candidates a pessimist would want beside it.
    hopeful, cautious = table.best(table.excess, SLACK), table.best(table.bounds(ALPHA), 0)
    chosen = np.flatnonzero(hopeful + cautious).tolist()
    alpha = ERROR / (len(chosen) * len(table.singles))
    # The pessimist's members get some episodes too, in case the favourites turn out worse than they looked.
    plan = table.plan(0.9 * hopeful + 0.1 * cautious, PLANNED * alpha, most_episodes)
    fresh: dict[int, Evaluation] = {}
    if np.count_nonzero(hopeful) == 1:
        # Safer members have nothing to add to a favourite that passes alone. Their share of the error goes unused.
        favourite = int(hopeful.argmax())
        fresh[favourite] = measure({favourite: 1.0}, plan[favourite])
        alone = Table(risk, [fresh[favourite]])
        if (alone.bounds(PLANNED * alpha) + RESERVE * alone.allowance <= 0).all():
            chosen = [favourite]
    fresh |= {i: measure({i: 1.0}, plan[i]) for i in chosen if i not in fresh}
    return _weigh(risk, [{i: 1.0} for i in chosen], [fresh[i] for i in chosen], measure, alpha, most_episodes)


def certify_step_coin(
    risk: Risk, candidates: Sequence[Evaluation], measure: Measure, most_episodes: int
) -> Certificate | None:
    """Certify a toss at every decision. None if no mixture's estimate is within the limits.

    The risk is then not linear in the weights, so the mixture itself is measured: first to find them, on a line from
    safe to bold, and then on fresh episodes to bound its risk. The tries share the error probability.
    """
    table = Table(risk, candidates)
    if best_weights(table.worth, table.excess) is None:
        return None
    aim = best_weights(table.worth, table.bounds(ALPHA))
    aim = table.best(table.excess, SLACK) if aim is None else aim
    chosen = np.flatnonzero(aim)
    safe = np.zeros(len(aim))
    safe[chosen] = table.safest(table.excess[:, chosen])
    falling = safe > aim + 1e-9
    bold = safe + (aim - safe) * (safe[falling] / (safe - aim)[falling]).min() if falling.any() else safe

    def mixture(share: float) -> Weights:
        weights = (1 - share) * safe + share * bold
        return {i: float(w / weights[weights > 1e-9].sum()) for i, w in enumerate(weights) if w > 1e-9}

    def used(share: float) -> float:
        return measure(mixture(share), max(episodes // 4, FEWEST_EPISODES)).share_used(risk)

    alpha = ERROR / len(table.singles)
    episodes = min(sum(np.array(table.plan(aim, alpha / 2, most_episodes))[chosen].tolist()), most_episodes)
    tries = {0.0: 1.0}
    if falling.any():
        episodes = min(2 * episodes, most_episodes)  # twice the plan: the bound must pass, and not just be narrow
        if found := _search(used, 1 - SLACK - RESERVE):
            tries = {found * share: error for share, error in BACK_OFF.items()}
    for share, error in tries.items():
        # Only the last try plays on: before that, a safer weight is the cheaper remedy.
        most = episodes if share else most_episodes
        fresh = measure(mixture(share), episodes)
        certificate = _weigh(risk, [mixture(share)], [fresh], measure, alpha * error, most, final=not share)
        if certificate is not None:
            break
    return certificate


def _weigh(
    risk: Risk,
    members: list[Weights],
    fresh: list[Evaluation],
    measure: Measure,
    alpha: float,
    most: int,
    final: bool = True,
) -> Certificate | None:
    """Bound each member on its fresh episodes, and play on until some weights pass. Unless `final`, give up at once."""
    later = (1 - PLANNED) * alpha
    while True:
        table = Table(risk, fresh)
        bounds = np.column_stack(
            [table.bound(i, later if e.sequential else PLANNED * alpha) for i, e in enumerate(fresh)]
        )
        weights = table.best(bounds, RESERVE)
        passed = bool((bounds @ weights <= 0).all())
        if passed:
            break
        if not final:
            return None
        safest = table.safest(table.excess)
        hopeless = not (table.limits.all() and table.provable) or _all_over(table)
        open_ = [i for i in np.flatnonzero(safest) if len(fresh[i]) < most]
        if hopeless or not open_:
            break
        for i in open_:
            fresh[i] = fresh[i].extended(measure(members[i], min(len(fresh[i]), most - len(fresh[i]))))

    mixed = {
        i: float(w * share) for member, w in zip(members, weights, strict=True) if w for i, share in member.items()
    }
    exposure = table.exposure @ weights
    if passed and risk.ratio and table.provable:
        exposure = fresh[0].extent.steps  # the measured exposure is only an estimate
    ends = table.limits + bounds @ weights / exposure
    certificate = Certificate(mixed, passed, ends.tolist(), sum(map(len, fresh)))
    if not table.provable:
        return replace(certificate, certified=False, bounds=[math.inf] * len(ends))
    return certificate if passed else replace(certificate, needed=_needed(table, alpha))


def _all_over(table: Table) -> bool:
    """Whether some limit is clearly broken by every member."""
    return any(all(e.verdict(single) == "broken" for e in table.evaluations) for single in table.singles)


def _needed(table: Table, alpha: float) -> int | None:
    """Enough for the safest mixture's bounds to pass, even if its episodes fall worse than those seen."""
    weights = table.safest(table.excess)
    if not table.limits.all() or (table.excess @ weights >= 0).any():
        return None
    members = np.flatnonzero(weights).tolist()
    episodes = max(len(table.evaluations[i]) for i in members)
    while (episodes := more(episodes)) <= MOST_EPISODES:
        bounds = sum(weights[i] * table.bound(i, alpha**1.5, episodes) for i in members)
        if (bounds <= table.excess @ weights / 2).all():
            return episodes
    return None


def validate(risk: Risk, certificate: Certificate, first: Callable[[int], Evaluation], episodes: int) -> Evaluation:
    """The mixture on episodes of its own, for the report. `first(n)` gives the first n of one endless series.

    An estimate above a limit withdraws the certificate, so a few more episodes first show whether that was chance.
    """
    singles = risk.constraints()
    for times in (1, 2, 4, 8):
        seen = replace(first(times * episodes), sequential=True)
        within = all(seen.mean(single) <= single.limit for single in singles)
        if within or not certificate.certified or seen.verdict(risk) == "broken":
            break
    if within and certificate.certified:
        return replace(
            seen, proved={single.column: end for single, end in zip(singles, certificate.bounds, strict=True)}
        )
    return seen


def _search(risk_at: Callable[[float], float], aim: float) -> float:
    """The weight at which a noisy, rising risk reaches `aim`, by false position."""
    low, high = (0.0, risk_at(0.0)), (1.0, risk_at(1.0))
    if low[1] >= aim or high[1] <= aim:
        return float(high[1] <= aim)
    for _ in range(SEARCH_ROUNDS):
        # Keep off the ends, where false position stalls on a curved function.
        weight = low[0] + (high[0] - low[0]) * np.clip((aim - low[1]) / (high[1] - low[1]), 0.15, 0.85)
        point = (weight, risk_at(weight))
        low, high = (point, high) if point[1] <= aim else (low, point)
    return float(np.interp(aim, (low[1], high[1]), (low[0], high[0])))
