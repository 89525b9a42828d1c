"""From candidate policies to a mixture whose risk is within the limit with 95% confidence.

The LP favours lucky estimates, so the episodes that pick the candidates never enter a bound. They only
decide which few are measured again, and on how many episodes. Those fresh episodes fix the weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flipsafe.risk.evaluation import ALPHA, FEWEST_EPISODES, Evaluation
from flipsafe.risk.measures import Risk
from flipsafe.risk.mixing import best_weights

ERROR = 0.05  # the chance that a certificate is wrong
SLACK = 0.14  # the share of the limit that the width of the bounds may use up
BEYOND_REACH = 10**9  # episodes
SEARCH_ROUNDS = 6
BACK_OFF = (1.0, 0.8, 0.0)  # shares of the found weight that the step coin tries to certify, in turn

Weights = dict[int, float]  # by candidate
# Plays each mixture for a number of episodes that no earlier call has used.
Measure = Callable[[list[Weights], int], list[Evaluation]]


@dataclass
class Certificate:
    weights: Weights
    certified: bool
    bound: float  # on the mixture's risk
    episodes: int  # behind each bound
    needed: int | None = None  # when not certified: how many episodes should do, if any number would


def certify_episode_coin(
    risk: Risk, candidates: Sequence[Evaluation], measure: Measure, most_episodes: int
) -> Certificate | None:
    """Certify one toss per episode. None if even the safest candidate is over the limit.

    Each of the k shortlisted candidates gets a bound at error ERROR / k. All hold at once with 95%
    confidence, and then any weights that keep the bounds within the limit keep the risk within it.
    """
    returns = _returns(candidates)
    hopeful = best_weights(returns, np.array([c.excess(risk) for c in candidates]))
    if hopeful is None:
        return None
    # The LP's pair, and whichever safer candidates a pessimist would want beside it.
    cautious_excess = np.array([c.excess_bound(risk, ALPHA) for c in candidates])
    cautious = best_weights(returns, cautious_excess)
    shortlist = {*np.flatnonzero(hopeful).tolist()}
    shortlist |= {int(cautious_excess.argmin())} if cautious is None else {*np.flatnonzero(cautious).tolist()}
    chosen = sorted(shortlist)
    alpha = ERROR / len(chosen)

    episodes = _plan(risk, [candidates[i] for i in chosen], alpha, most_episodes)
    fresh = measure([{i: 1.0} for i in chosen], episodes)
    excess = np.array([evaluation.excess_bound(risk, alpha) for evaluation in fresh])
    weights = best_weights(_returns(fresh), excess)
    if weights is None:
        safest = int(excess.argmin())
        return _failed(risk, {chosen[safest]: 1.0}, fresh[safest], alpha)
    exposure = weights @ [evaluation.exposure(risk) for evaluation in fresh]
    bound = risk.limit + min(float(weights @ excess / exposure), 0)
    return Certificate({i: float(w) for i, w in zip(chosen, weights, strict=True) if w}, True, bound, episodes)


def certify_step_coin(
    risk: Risk, candidates: Sequence[Evaluation], measure: Measure, most_episodes: int
) -> Certificate | None:
    """Certify a toss at every decision. None if even the safest candidate is over the limit.

    The risk is then not linear in the weight, so the mixture itself is measured: first to find the weight,
    then on fresh episodes to bound its risk. The tries share the error probability.
    """
    excess = np.array([c.excess(risk) for c in candidates])
    if excess.min() > 0:
        return None
    returns = _returns(candidates)
    cautious = np.array([c.excess_bound(risk, ALPHA) for c in candidates])
    safe = int(np.where(cautious <= 0, returns, -np.inf).argmax() if cautious.min() <= 0 else excess.argmin())
    # The partner that the LP would give the safe one: the most return gained at the limit.
    share = np.minimum(1, -excess[safe] / np.maximum(excess - excess[safe], 1e-300))
    gain = share * (returns - returns[safe])
    bold = int(gain.argmax()) if gain.max() > 0 else safe

    def mixture(weight: float) -> Weights:
        return {i: w for i, w in ((safe, 1 - weight), (bold, weight)) if w > 0}

    alpha = ERROR / len(BACK_OFF)
    episodes = _plan(risk, [candidates[i] for i in sorted({safe, bold})], alpha, most_episodes)
    weight = 0.0
    if bold != safe:
        # Twice the plan: the bound must pass, not just be narrow.
        episodes = min(2 * episodes, most_episodes)
        weight = _search(lambda w, n: measure([mixture(w)], n)[0].mean(risk), (1 - SLACK) * risk.limit, episodes // 2)
    for tried in dict.fromkeys(weight * share for share in BACK_OFF):
        (fresh,) = measure([mixture(tried)], episodes)
        bound = fresh.excess_bound(risk, alpha)
        if bound <= 0:
            return Certificate(mixture(tried), True, risk.limit + bound / fresh.exposure(risk), episodes)
    return _failed(risk, mixture(0.0), fresh, alpha)


def _search(risk_at: Callable[[float, int], float], aim: float, episodes: int) -> float:
    """The weight at which a noisy, rising risk reaches `aim`, by false position."""
    few = max(episodes // 2, FEWEST_EPISODES)
    low, high = (0.0, risk_at(0.0, few)), (1.0, risk_at(1.0, few))
    if low[1] >= aim or high[1] <= aim:
        return float(high[1] <= aim)
    for _ in range(SEARCH_ROUNDS):
        # Keep off the ends, where false position stalls on a curved function.
        weight = low[0] + (high[0] - low[0]) * np.clip((aim - low[1]) / (high[1] - low[1]), 0.15, 0.85)
        point = (weight, risk_at(weight, few))
        low, high = (point, high) if point[1] <= aim else (low, point)
    return float(np.interp(aim, (low[1], high[1]), (low[0], high[0])))


def _returns(evaluations: Sequence[Evaluation]) -> np.ndarray:
    return np.array([evaluation.columns["return"].mean() for evaluation in evaluations])


def _plan(risk: Risk, shortlist: Sequence[Evaluation], alpha: float, most_episodes: int) -> int:
    """How many episodes make the bounds likely to pass, and so narrow that little of the limit is wasted."""
    returns = _returns(shortlist)
    excess = np.array([c.excess(risk) for c in shortlist])
    room = SLACK * risk.limit * np.mean([c.exposure(risk) for c in shortlist])

    def enough(episodes: int) -> bool:
        bound = np.array([c.excess_bound(risk, alpha, episodes) for c in shortlist])
        weights = best_weights(returns, bound)
        # Fresh episodes may fall a little worse than these.
        likely = min(c.excess_bound(risk, alpha**3, episodes) for c in shortlist) <= 0
        if weights is None or not likely:
            return False
        limit_binds = bound[returns.argmax()] > 0
        return not limit_binds or weights @ (bound - excess) <= room

    first = max(min(len(c) for c in shortlist), FEWEST_EPISODES)
    return _fewest(enough, first, most_episodes) or most_episodes


def _fewest(enough: Callable[[int], bool], episodes: int, most: int) -> int | None:
    while episodes <= most:
        if enough(episodes):
            return episodes
        episodes = int(float(f"{episodes * 1.2:.2g}"))
    return None


def _failed(risk: Risk, weights: Weights, fresh: Evaluation, alpha: float) -> Certificate:
    bound = risk.limit + fresh.excess_bound(risk, alpha) / fresh.exposure(risk)
    needed = _fewest(lambda n: fresh.excess_bound(risk, alpha**3, n) <= 0, len(fresh), BEYOND_REACH)
    return Certificate(weights, False, bound, len(fresh), needed)
