"""The ledger's streaming sums against each measure's definition, written out over whole episodes."""

import runpy
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flipsafe.errors import FlipsafeError
from flipsafe.risk.ledger import Ledger
from flipsafe.risk.measures import (
    Chance,
    Cost,
    Discounted,
    Extent,
    NotImported,
    Window,
    describe_risk,
    rebuild_risk,
    standard_measures,
)

MEASURES = [Discounted(discount=0.9), Chance(budget=2), Window(horizon=1), Window(horizon=4)]
episodes = st.lists(st.sampled_from([0, 0, 0, 1, 0.5, 2, -0.5]), min_size=1, max_size=15)


def by_definition(costs):
    costs = [max(cost, 0) for cost in costs]
    unsafe = [cost > 0 for cost in costs]
    safe_states = [k for k in range(len(costs)) if k == 0 or not unsafe[k - 1]]
    return {
        "cost": sum(costs),
        "length": len(costs),
        "discounted": sum(0.9**i * d for i, d in enumerate(unsafe, start=1)),
        "violation": float(sum(costs) > 2),
        "safe_states": len(safe_states),
        "window_1": sum(any(unsafe[k : k + 1]) for k in safe_states),
        "window_4": sum(any(unsafe[k : k + 4]) for k in safe_states),
    }


def decisions(stream, repeat):
    """Rows of (padded costs, steps, age, spent, ended)."""
    for costs in stream:
        for age in range(0, len(costs), repeat):
            part = costs[age : age + repeat]
            yield (
                part + [0] * (repeat - len(part)),
                len(part),
                age,
                sum(np.maximum(costs[:age], 0)),
                age + repeat >= len(costs),
            )


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.lists(episodes, min_size=2, max_size=4), min_size=1, max_size=3), st.integers(1, 4), st.integers(1, 7)
)
def test_totals_do_not_depend_on_repeat_or_rollout_cuts(streams, repeat, chunk):
    rows = list(zip(*(decisions(stream, repeat) for stream in streams), strict=False))
    cost, steps, age, spent, ended = (np.array([[env[i] for env in row] for row in rows]) for i in range(5))
    ledger, seen = Ledger([*MEASURES, *(m.on("big") for m in MEASURES)], len(streams)), [0] * len(streams)
    for start in range(0, len(rows), chunk):
        part = slice(start, start + chunk)
        own = cost[part].swapaxes(1, 2) * 1.0
        named = {"big": own * (own >= 1), "unmeasured": own}
        entries = ledger.enter(steps[part] * 1.0, own, steps[part], age[part], spent[part], ended[part], named)
        for row, env in enumerate(ended[part].T.nonzero()[0]):
            costs = streams[env][seen[env]]
            big = by_definition([cost * (cost >= 1) for cost in costs])
            expected = by_definition(costs) | {f"{name}_big": x for name, x in big.items() if name != "length"}
            assert {name: entries.by_episode[name][row] for name in expected} == pytest.approx(expected)
            seen[env] += 1
    assert seen == list(ended.sum(0))


def test_standard_measures_take_in_the_users_own():
    own = Window(0.1, horizon=7)
    assert [m.column for m in standard_measures(own)] == [
        "cost", "discounted", "violation", "window_3", "window_10", "window_30", "window_7",
    ]  # fmt: skip
    assert Chance(0.2, 25) in standard_measures(Chance(0.2, 25), budget=25)
    assert Chance(0.2, 25) not in standard_measures(Chance(0.2, 25), budget=3)


@pytest.mark.parametrize(
    "risk",
    [
        Cost(-1),
        Cost(float("nan")),
        Chance(1.5),
        Chance(budget=-1),
        Window(horizon=0),
        Discounted(discount=0),
        Chance(limits={"a": 2}),
    ],
)
def test_values_out_of_range_are_refused(risk):
    with pytest.raises(FlipsafeError, match="out of range"):
        risk.check()


def totals(risk, cost, repeat=1):
    """The charges of whole episodes, one to a column of `cost`, each played in a single decision."""
    length, count = cost.shape
    padded = np.r_[cost, np.zeros((repeat - 1, count), cost.dtype)][None]
    zeros = np.zeros((1, count), int)
    return (
        Ledger([risk], count)
        .enter(zeros, padded, zeros + length, zeros, zeros * 0.0, zeros == 0)
        .by_episode[risk.column]
    )


@pytest.mark.parametrize("risk", [Cost(), Discounted(discount=0.9), Discounted(discount=1), *MEASURES[1:]])
@pytest.mark.parametrize("length", [3, 9])
def test_a_cap_is_the_worst_episode_or_a_little_more(risk, length):
    worst = totals(risk, np.array(list(product([0.0, 1.0], repeat=length))).T).max()
    assert worst - 1e-9 <= risk.cap(Extent(length, length)) < worst + 1


@pytest.mark.parametrize(("cost", "steps", "budget"), [(0.01, 100, 1), (0.1, 3, 0.3), (np.float32(0.1), 10, 1)])
def test_an_episode_that_costs_exactly_its_budget_is_within_it(cost, steps, budget):
    assert totals(Chance(budget=budget), np.full((steps, 1), float(cost))) == 0
    assert totals(Chance(budget=budget), np.full((steps + 1, 1), float(cost))) == 1


@dataclass
class Rent(Chance):
    def charge(self, history):
        return np.full(history.cost.shape, 2.0)


def test_a_subclass_with_other_charges_inherits_no_cap_or_column_and_pays_for_no_padding():
    assert Rent().cap(Extent(5, 5)) == np.inf and not Rent.binary and Rent().column != Chance().column
    assert totals(Rent(), np.zeros((3, 1)), repeat=4) == 6


def test_the_example_bounds_the_cvar_and_equals_it_at_the_right_threshold():
    measure = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "cvar.py"), run_name=__name__)["CVaR"]
    cost = np.random.default_rng(0).random((8, 200))
    ranked = np.sort(cost.sum(0))
    cvar = ranked[-20:].mean()
    assert totals(measure(share=0.1, budget=ranked[-21]), cost).mean() == pytest.approx(cvar)
    assert all(totals(measure(share=0.1, budget=t), cost).mean() > cvar for t in (0, 3, 7))
    assert totals(measure(budget=3), np.ones((8, 1))) == pytest.approx(measure(budget=3).cap(Extent(8, 8)))


def test_a_measure_cannot_take_a_name_of_its_own_choice():
    @dataclass
    class Renamed(Cost):
        name: str = field(init=False, default="chance")

    stored = rebuild_risk(describe_risk(Renamed(3)))
    assert isinstance(stored, NotImported) and stored.settings["name"].endswith("Renamed")
