"""A shield's threshold trades return for risk with no training. These functions choose it, and prove nothing."""

from collections.abc import Callable
from dataclasses import replace

from flipsafe.policies.base import Policy
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.evaluation import ALPHA, Evaluation
from flipsafe.risk.measures import Risk

FACTOR = 2.0
MOST_STEPS = 5  # in each direction
# For a fixed number of episodes: far stricter than the final evaluation, which should then pass on as many of its own.
STRICT = 1e-3
EVENTS = 12  # violations that give their rate to within about 30%
CAUTION = 2  # violations that are added to those seen
AIM = 0.2  # the share of a small limit to aim at: a proof then takes little longer than for a spotless policy
POWER = 1.4  # the risk is taken to fall as this power of the threshold. On SafetyPointGoal1 it is 1.2 to 1.9

Measure = Callable[[Shielded, int], Evaluation]  # plays fresh episodes for the nth try


def choose_threshold(policy: Shielded, risk: Risk, measure: Measure, loosen: bool = True) -> Shielded:
    """Walk from the present threshold: up while that earns more within the limits, or down until within them.

    If no threshold is shown to be within the limits, the one with the lowest risk is kept. Without `loosen`, a limit's
    slack is never spent.
    """
    singles = risk.constraints()
    tried: dict[float, tuple[float, float]] = {}

    def score(threshold: float) -> tuple[float, float]:
        """The lower the better. It begins with 0 within the limits."""
        seen = measure(replace(policy, threshold=threshold), len(tried)).with_guesses()
        within = all(seen.excess_bound(single, ALPHA if seen.sequential else STRICT) <= 0 for single in singles)
        tried[threshold] = (0 if within else 1 + seen.share_used(risk), -seen.returns.mean)
        return tried[threshold]

    if not singles:
        return policy
    threshold = policy.threshold
    best = score(threshold)
    within = best[0] == 0
    if within and not loosen:
        return policy
    for _ in range(MOST_STEPS):
        threshold = min(threshold * FACTOR, 1.0) if within else threshold / FACTOR
        result = score(threshold)
        if (result >= best or threshold == 1) if within else result[0] == 0:
            break
        best = result
    if (result[0] == 0) != within:
        # The limit lies between the last two, and a factor of 2 costs much return.
        score(float(f"{threshold * FACTOR ** (-0.5 if within else 0.5):.2g}"))
    return replace(policy, threshold=min(tried, key=tried.__getitem__))


def extrapolate_threshold(policy: Shielded, risk: Risk, measure: Measure, loosen: bool = True) -> Shielded:
    """For a chance so small that testing one threshold would take as long as the proof itself.

    Violations are counted at the strictest thresholds that show them, and their rate is carried on to `AIM` times
    the limit by a power law. `measure` may stop once it has seen `EVENTS` of them.
    """
    tried: dict[float, Evaluation] = {}

    def events(threshold: float) -> int:
        tried[threshold] = measure(replace(policy, threshold=threshold), len(tried))
        return tried[threshold].events(risk)

    threshold, strictest = policy.threshold, policy.threshold / FACTOR**MOST_STEPS
    if (seen := events(threshold)) >= EVENTS:
        while seen >= EVENTS and threshold > strictest:
            seen = events(threshold := threshold / FACTOR)
    else:
        while seen < EVENTS and threshold < 1 and len(tried) < MOST_STEPS:
            seen += events(threshold := min(threshold * (FACTOR if seen else FACTOR**2), 1.0))

    aim = min(max(_aim(tried, risk), strictest), max(tried) if loosen else policy.threshold)
    # A stricter threshold that earned as much as the next laxer one gives its safety for nothing.
    laxer = tried[min(threshold for threshold in tried if threshold >= aim)].returns.mean
    return replace(policy, threshold=min([aim, *(t for t in tried if tried[t].returns.mean >= laxer)]))


def _aim(tried: dict[float, Evaluation], risk: Risk) -> float:
    """Fit c in "share of the limit used = c threshold^POWER", pooling thresholds from the strictest up.

    The laxest answer on the way is taken, since a cliff further up says nothing against the clean episodes below it.
    """
    singles = risk.constraints()
    counted, exposure, aim = 0, 0.0, 0.0
    violations = CAUTION / min(single.limit for single in singles)  # each in units of its limit
    for threshold, played in sorted(tried.items()):
        violations += sum(played.columns[single.column].sum() / single.limit for single in singles)
        exposure += len(played) * threshold**POWER
        aim = max(aim, (AIM * exposure / violations) ** (1 / POWER))
        if (counted := counted + played.events(risk)) >= EVENTS:
            break
    return float(f"{aim:.2g}")


def thresholds_around(
    policy: Shielded, risk: Risk, measure: Callable[[Shielded], Evaluation]
) -> dict[float, Evaluation]:
    """Thresholds from one that is clearly within the limits to one that is over them, as risk levels to mix."""

    def at(threshold: float) -> Evaluation:
        return measure(replace(policy, threshold=threshold))

    def safe(seen: Evaluation) -> bool:
        guess = seen.with_guesses()
        return not seen.events(risk) or all(guess.excess_bound(single, ALPHA) <= 0 for single in risk.constraints())

    tried = {policy.threshold: at(policy.threshold)}
    for _ in range(MOST_STEPS):
        if safe(tried[low := min(tried)]):
            break
        tried[low / FACTOR] = at(low / FACTOR)
    for _ in range(MOST_STEPS):
        if tried[high := max(tried)].share_used(risk) > 1 or high >= 1:
            break
        laxer = min(high * FACTOR, 1.0)
        tried[laxer] = at(laxer)
    return dict(sorted(tried.items()))


def with_threshold(policy: Policy, threshold: float | None) -> Policy:
    """The policy with each shield in it set to `threshold`, or taken off if that is None."""
    if isinstance(policy, Mixture):
        return replace(policy, members=[with_threshold(member, threshold) for member in policy.members])
    if not isinstance(policy, Shielded):
        return policy
    return policy.policy if threshold is None else replace(policy, threshold=threshold)
