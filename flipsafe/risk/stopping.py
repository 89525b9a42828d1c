"""How many episodes to play: until the verdict is decided, or a budget of steps is spent."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from flipsafe.risk.evaluation import ALPHA, Evaluation
from flipsafe.risk.measures import Risk

FIRST_LOOK = 1000  # episodes, so that the return and the other measures are precise however soon the verdict is clear
USUAL_EPISODES = 50_000  # short episodes do not get the whole of the usual steps
MOST_EPISODES = 10_000_000
GROWTH = 1.25  # from one look to the next
SPOTLESS = 4.5  # a policy with no damage proves a probability p in about this many times 1 / p episodes


@dataclass(frozen=True)
class Budget:
    """Simulator steps. They become episodes by the mean length of those played, so the same seed stops alike."""

    first: float  # before the first look
    usual: float
    most: float  # where a small limit needs more than the usual
    patience: float = 5  # a small limit gets this many times the episodes in which a spotless policy would prove it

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
    while seen.verdict(risk) == "not shown":
        most = budget.episodes(seen, risk)
        episodes = min(more(len(seen)), most - most % FIRST_LOOK or most)
        if episodes <= len(seen):
            break
        seen = look(episodes)
    return seen


def more(episodes: int) -> int:
    """A round number that is about a quarter larger."""
    unit = FIRST_LOOK if episodes * GROWTH >= FIRST_LOOK else 10
    unit = max(unit, 10 ** int(math.log10(episodes) - 1))
    return unit * math.ceil(episodes * GROWTH / unit)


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


def episodes_to_rank(risk: Risk) -> int:
    """Enough to tell policies apart near the limit: 1,000, or as many as would hold 30 violations, up to 30,000."""
    rare = [30 / single.limit for single in risk.constraints() if single.binary and single.limit > 0]
    return math.ceil(min(max([FIRST_LOOK, *rare]), 30_000))
