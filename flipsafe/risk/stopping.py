"""How many episodes to play: until the verdict is decided, or a budget of steps is spent."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from flipsafe.risk.evaluation import ALPHA, Evaluation
from flipsafe.risk.measures import Risk

FIRST_LOOK = 1000  # episodes, so that the return and the other measures are precise however soon the verdict is clear
USUAL_EPISODES = 50_000  # short episodes do not get the whole of the usual steps
MOST_EPISODES = 10_000_000
GROWTH, CLOSE_GROWTH = 1.25, 1.04  # from one look to the next
CLOSE_LOOKS = 20_000  # episodes, past which a look is cheap beside the play since the last one
SPOTLESS = 4.5  # a policy with no damage proves a probability p in about this many times 1 / p episodes


@dataclass(frozen=True)
class Budget:
    """Simulator steps. They become episodes by the mean length of those played, so the same seed stops alike."""

    first: float  # before the first look
    usual: float
    most: float  # where a small limit needs more than the usual
    patience: float = 8  # a small limit gets this many times the episodes in which a spotless policy would prove it

    def episodes(self, seen: Evaluation, risk: Risk) -> int:
        """The most to play. No more than have been, if no policy could prove the limit within the budget."""
        length = float(seen.columns["length"].mean())
        most = min(self.most / length, MOST_EPISODES)
        spotless = max((_spotless(seen, single) for single in risk.constraints()), default=math.inf)
        if spotless > most:
            return len(seen)
        return int(min(max(min(self.usual / length, USUAL_EPISODES), self.patience * spotless), most))


def _spotless(seen: Evaluation, risk: Risk) -> float:
    if risk.limit == 0 or not seen.provable(risk):
        return math.inf
    return SPOTLESS * seen.cap(risk) / (risk.limit * seen.exposure(risk))


def until_decided(first: Callable[[int], Evaluation], risk: Risk, budget: Budget, start: int) -> Evaluation:
    """Look after ever more episodes. `first(n)` gives the first n of one endless series, beginning with `start`."""

    def look(episodes: int) -> Evaluation:
        return replace(first(episodes), sequential=True)

    seen = look(start)
    affordable = min(int(budget.first / seen.columns["length"].mean()), FIRST_LOOK)
    if affordable > len(seen):
        seen = look(affordable)
    # Where nothing can be proved, the report still says on which side of the limit the mean lies.
    while (guess := seen if seen.dependence else seen.with_guesses()).verdict(risk) == "not shown":
        most = budget.episodes(guess, risk)
        growth = GROWTH if len(seen) < CLOSE_LOOKS else CLOSE_GROWTH
        episodes = min(more(len(seen), growth), most - most % FIRST_LOOK or most)
        if episodes <= len(seen):
            break
        seen = look(episodes)
    return seen


def until_events(first: Callable[[int], Evaluation], risk: Risk, events: int, most: int) -> Evaluation:
    """Play until that many episodes have a charge, or `most` have been played."""
    for share in (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1):
        if (seen := first(math.ceil(share * most))).events(risk) >= events:
            break
    return replace(seen, sequential=True)


def more(episodes: int, growth: float = GROWTH) -> int:
    """A round number that is about `growth` times as large."""
    unit = FIRST_LOOK if episodes * growth >= FIRST_LOOK else 10
    unit = max(unit, 10 ** int(math.log10(episodes) - 1))
    return unit * math.ceil(episodes * growth / unit)


def episodes_needed(seen: Evaluation, risk: Risk) -> int | None:
    """The episodes that should settle an undecided verdict. None if no number that may be asked for is likely to.

    They leave room for bad luck, and for a truth that lies only half as far from the limit as the estimate.
    """
    fixed = replace(seen, sequential=False)
    undecided = [single for single in risk.constraints() if seen.verdict(single) == "not shown"]
    episodes = len(seen)
    while (episodes := more(episodes)) <= MOST_EPISODES:
        settled = []
        for single in undecided:
            mean, low, high = fixed.interval(single, ALPHA**1.5, episodes)
            halfway = (mean + single.limit) / 2
            if low > halfway:
                return episodes  # one broken limit decides for all
            settled.append(high < halfway)
        if all(settled):
            return episodes
    ends = [(fixed.interval(single, ALPHA, MOST_EPISODES), single.limit) for single in undecided]
    may_do = any(low > limit for (_, low, _), limit in ends) or all(high <= limit for (_, _, high), limit in ends)
    return MOST_EPISODES if may_do and len(seen) < MOST_EPISODES else None


def episodes_to_prove(risk: Risk) -> int:
    """About the fewest that can prove its limits on chances, known before any is played."""
    chances = [single.limit for single in risk.constraints() if single.binary and single.limit > 0]
    return math.ceil(SPOTLESS / min(chances)) if chances else 1


def episodes_to_rank(risk: Risk, violations: int = 30, trial: Evaluation | None = None) -> int:
    """Enough to tell policies apart near the limit: 1,000, or as many as would hold `violations`, up to 30,000.

    A policy that a `trial` shows to be far over the limit needs fewer.
    """
    rare = [
        violations / max(single.limit, trial.mean(single) if trial else 0)
        for single in risk.constraints()
        if single.binary and single.limit > 0
    ]
    return math.ceil(min(max([FIRST_LOOK, *rare]), 30_000))


def episodes_to_extrapolate(risk: Risk, budget: Budget, length: float, episodes: float | None = None) -> int:
    """The most episodes for each threshold of a calibration, if the limit is a chance whose proof is long. Else 0.

    It is 0 too if the final evaluation, of `episodes` or within the budget, could not prove the limit at all.
    """
    singles = risk.constraints()
    if not singles or not all(single.binary and single.limit > 0 for single in singles):
        return 0
    odds, usual = 1 / min(single.limit for single in singles), min(budget.usual / length, USUAL_EPISODES)
    if not usual / budget.patience < SPOTLESS * odds <= (episodes or min(budget.most / length, MOST_EPISODES)):
        return 0
    return math.ceil(min(max(usual, 0.6 * odds), 2.5 * odds))
