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
SLACK = 0.11  # the share of the limit that the width of the bounds may use up
RESERVE = 0.04  # a share left unused, so that a validation seldom comes out above the limit by chance
BEYOND_REACH = 10**9  # episodes
SEARCH_ROUNDS = 6
BACK_OFF = (1.0, 0.8, 0.0)  # shares of the found weight that the step coin tries to certify, in turn

Weights = dict[int, float]  # by candidate
# Plays a mixture for a number of episodes that no earlier call has used.
Measure = Callable[[Weights, int], Evaluation]


@dataclass
class Certificate:
    weights: Weights
    certified: bool
    bound: float  # on the mixture's risk
    episodes: int  # behind the bound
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

    plan = _plan(risk, [candidates[i] for i in chosen], alpha, most_episodes)
    fresh = [measure({i: 1.0}, episodes) for i, episodes in zip(chosen, plan, strict=True)]
    excess = np.array([evaluation.excess_bound(risk, alpha) for evaluation in fresh])
    exposure = np.array([evaluation.exposure(risk) for evaluation in fresh])
    safest = int(excess.argmin())
    if excess[safest] > 0:
        return _failed(risk, {chosen[safest]: 1.0}, fresh[safest], alpha)
    weights = best_weights(_returns(fresh), excess + RESERVE * risk.limit * exposure)
    weights = np.eye(len(chosen))[safest] if weights is None else weights
    bound = risk.limit + float(weights @ excess / (weights @ exposure))
    return Certificate({i: float(w) for i, w in zip(chosen, weights, strict=True) if w}, True, bound, sum(plan))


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
    pair = best_weights(returns, cautious)
    safe = int((cautious if pair is None else np.where(pair > 0, cautious, np.inf)).argmin())
    # The partner that the LP would give the safe one: the most return gained at the limit.
    share = np.minimum(1, -excess[safe] / np.maximum(excess - excess[safe], 1e-300))
    gain = share * (returns - returns[safe])
    bold = int(gain.argmax()) if gain.max() > 0 else safe

    def mixture(weight: float) -> Weights:
        return {i: w for i, w in ((safe, 1 - weight), (bold, weight)) if w > 0}

    alpha = ERROR / len(BACK_OFF)
    episodes = min(sum(_plan(risk, [candidates[i] for i in sorted({safe, bold})], alpha, most_episodes)), most_episodes)
    weight = 0.0
    if bold != safe:
        # Twice the plan: the bound must pass, not just be narrow.
        episodes = min(2 * episodes, most_episodes)
        aim = (1 - SLACK - RESERVE) * risk.limit
        weight = _search(lambda w: measure(mixture(w), max(episodes // 4, FEWEST_EPISODES)).mean(risk), aim)
    for tried in dict.fromkeys(weight * share for share in BACK_OFF):
        fresh = measure(mixture(tried), episodes)
        bound = fresh.excess_bound(risk, alpha)
        if bound <= 0:
            return Certificate(mixture(tried), True, risk.limit + bound / fresh.exposure(risk), episodes)
    return _failed(risk, mixture(0.0), fresh, alpha)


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


def _returns(evaluations: Sequence[Evaluation]) -> np.ndarray:
    return np.array([evaluation.columns["return"].mean() for evaluation in evaluations])


def _plan(risk: Risk, shortlist: Sequence[Evaluation], alpha: float, most_episodes: int) -> list[int]:
    """Episodes for each, so that the bounds are likely to pass, and so narrow that little of the limit is wasted."""
    returns = _returns(shortlist)
    excess = np.array([c.excess(risk) for c in shortlist])
    room = SLACK * risk.limit * np.mean([c.exposure(risk) for c in shortlist])
    plan = [min(max(len(c), FEWEST_EPISODES), most_episodes) for c in shortlist]
    safest = int(np.argmin([c.excess_bound(risk, alpha) for c in shortlist]))
    plan[safest] = _needed(risk, shortlist[safest], alpha, plan[safest], most_episodes) or most_episodes
    if risk.limit == 0:
        return [min(len(c), most_episodes) for c in shortlist]  # no number would do
    while True:
        bound = np.array([c.excess_bound(risk, alpha, n) for c, n in zip(shortlist, plan, strict=True)])
        weights = best_weights(returns, bound)
        if weights is None or bound[returns.argmax()] <= 0:
            return plan
        waste = weights * (bound - excess)
        # More episodes go where each one narrows the mixture's bound the most.
        use = waste / plan * (np.array(plan) < most_episodes)
        if waste.sum() <= room or not use.any():
            return plan
        plan[use.argmax()] = min(_more(plan[use.argmax()]), most_episodes)


def _needed(risk: Risk, seen: Evaluation, alpha: float, episodes: int, most: int) -> int | None:
    """The episodes with which a bound is likely to pass, even if they fall a little worse than those seen."""
    while episodes <= most:
        if seen.excess_bound(risk, alpha**2.5, episodes) <= 0:
            return episodes
        episodes = _more(episodes)
    return None


def _more(episodes: int) -> int:
    return int(float(f"{episodes * 1.2:.2g}"))


def _failed(risk: Risk, weights: Weights, fresh: Evaluation, alpha: float) -> Certificate:
    bound = risk.limit + fresh.excess_bound(risk, alpha) / fresh.exposure(risk)
    return Certificate(weights, False, bound, len(fresh), _needed(risk, fresh, alpha, len(fresh), BEYOND_REACH))
