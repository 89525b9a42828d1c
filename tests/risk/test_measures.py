"""The ledger's streaming sums against each measure's definition, written out over whole episodes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flipsafe.errors import FlipsafeError
from flipsafe.risk.ledger import Ledger
from flipsafe.risk.measures import Chance, Cost, Discounted, Window, standard_measures

MEASURES = [Discounted(discount=0.9), Chance(budget=2), Window(horizon=1), Window(horizon=4)]
episodes = st.lists(st.sampled_from([0, 0, 0, 1, 0.5, 2]), min_size=1, max_size=15)


def by_definition(costs):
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
            yield part + [0] * (repeat - len(part)), len(part), age, sum(costs[:age]), age + repeat >= len(costs)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.lists(episodes, min_size=2, max_size=4), min_size=1, max_size=3), st.integers(1, 4), st.integers(1, 7)
)
def test_totals_do_not_depend_on_repeat_or_rollout_cuts(streams, repeat, chunk):
    rows = list(zip(*(decisions(stream, repeat) for stream in streams), strict=False))
    cost, steps, age, spent, ended = (np.array([[env[i] for env in row] for row in rows]) for i in range(5))
    ledger, seen = Ledger(MEASURES, len(streams)), [0] * len(streams)
    for start in range(0, len(rows), chunk):
        part = slice(start, start + chunk)
        entries = ledger.enter(
            steps[part] * 1.0, cost[part].swapaxes(1, 2) * 1.0, steps[part], age[part], spent[part], ended[part]
        )
        for row, env in enumerate(ended[part].T.nonzero()[0]):
            expected = by_definition(streams[env][seen[env]])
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
    "risk", [Cost(-1), Cost(float("nan")), Chance(1.5), Chance(budget=-1), Window(horizon=0), Discounted(discount=0)]
)
def test_values_out_of_range_are_refused(risk):
    with pytest.raises(FlipsafeError, match="out of range"):
        risk.check()
