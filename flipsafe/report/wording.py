"""Numbers, limits and outcomes in the words of a reader who has never used flipsafe."""

from typing import NamedTuple

from flipsafe.risk.measures import Chance, Cost, Discounted, Risk, Window


class Wording(NamedTuple):
    word: str  # in a table
    headline: str  # over several policies that all have this outcome
    meaning: str
    tone: str


OUTCOMES = {
    "met": Wording("met", "Limit met", "Met means proved on fresh episodes.", "good"),
    "not shown": Wording(
        "undecided", "Undecided", "Undecided means that the episodes prove neither side of the limit.", "unsure"
    ),
    "broken": Wording("NOT met", "Limit NOT met", "NOT met means that the whole interval is over the limit.", "bad"),
    "unproved": Wording(
        "unproved", "No proof", "Unproved means that no bound holds, as without env.max_episode_cost.", "unsure"
    ),
    "other budget": Wording(
        "other budget", "No verdict", "Other budget means that the limit speaks of another budget.", "plain"
    ),
    "not checked": Wording(
        "not checked",
        "No verdict",
        "Not checked means that an older flipsafe stored no verdict: evaluate again for one.",
        "plain",
    ),
    "no limit": Wording("no limit", "No limit", "No limit means that nothing was promised.", "plain"),
}


def tone(outcome: str) -> str:
    """The colour of a policy's or a flip's outcome."""
    return OUTCOMES[{"certified": "met", "infeasible": "broken"}.get(outcome, outcome)].tone


def number(value: float) -> str:
    return Cost().format(value, digits=4)


def figure(value: float, probability: bool = False) -> str:
    """A cost or a risk, to the digits that a verdict gives."""
    return (Chance() if probability else Cost()).format(value)


def percent(value: float) -> str:
    return figure(value, probability=True)


def count(total: int, one: str, many: str = "") -> str:
    return f"{total:,} {one if total == 1 else many or one + 's'}"


def promise(risk: Risk) -> str:
    """What keeping to the limits would mean."""
    return " ".join(map(_promise, risk.constraints())) or "None. Costs are measured, but no limit is set on them."


def _promise(risk: Risk) -> str:
    limit, cost = risk.format(risk.limit, digits=12), "cost" if risk.part is None else f"cost from {risk.part}"
    match risk:
        case _ if risk.own:  # a subclass need not mean what its parent does
            pass
        case Cost():
            return f"On average, an episode's {cost} is at most {limit}."
        case Chance():
            event = f"a {cost} above {risk.budget:g}" if risk.budget else f"any {cost} at all"
            if not risk.limit:
                return f"No episode has {event}."
            odds = 1 / risk.limit
            ratio = f" (1 in {odds:,.0f})" if odds >= 2 and abs(odds - round(odds)) < 1e-6 else ""
            return f"At most {limit} of episodes{ratio} have {event}."
        case Window():
            return f"From a safe moment, the chance of any {cost} in the next {risk.horizon} steps is at most {limit}."
        case Discounted():
            return (
                f"On average, an episode has at most {limit} steps with a {cost}, where step t counts only "
                f"{risk.discount:g}^t, so late ones count little."
            )
    return f"Your own measure, {risk.label}, is at most {limit}."
