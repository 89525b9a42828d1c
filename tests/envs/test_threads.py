"""The threads that share a kernel's work."""

import time

import numpy as np
import pytest

from flipsafe.envs import threads
from flipsafe.envs.kernels import pasted


@pasted
def tally(own, ids, arrays):
    counts, effort = arrays
    for i in ids:
        counts[i] += 1
        for _ in range(effort):
            own[1] = np.sin(own[1] + 1)
    own[0] += len(ids)
    return ids.sum()


def test_each_id_is_done_once_whatever_the_calls_before():
    own, rng = np.zeros((4, 16)), np.random.default_rng(0)
    run = threads.shared(tally, list(own))
    for call in range(2000):
        counts, ids = np.zeros(300), np.flatnonzero(rng.random(300) < rng.random() ** 3)
        assert run(rng.integers(7), ids, counts, 5) == ids.sum()
        assert np.array_equal(counts.nonzero()[0], ids) and counts.sum() == len(ids)
        if call % 500 == 0:
            time.sleep(0.01)  # so that threads fall asleep

    own[:] = 0
    deadline = time.monotonic() + 30
    while not own[:2, 0].all() and time.monotonic() < deadline:
        run(2, np.arange(300), counts, 2000)
    assert own[:2, 0].all(), "both threads took a share"


def test_a_call_with_other_types_is_refused():
    """A waiting thread would read it as one of the old types."""
    run = threads.shared(tally, list(np.zeros((2, 16))))
    run(2, np.arange(4), np.zeros(4), 0)
    with pytest.raises(TypeError, match="same types"):
        run(2, np.arange(4), np.zeros(4, np.float32), 0)
