"""Asks a shield's barrier about every place in an arena."""

from contextlib import closing

import numpy as np
from threadpoolctl import threadpool_limits

from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.policies.base import Policy
from flipsafe.policies.shielded import Shielded
from flipsafe.scene import DangerMap, cell_centres

CELLS = 48  # along each side
HEADINGS = 8
SPEEDS = (0.0, 0.5, 1.0)  # metres a second
MARGIN = 0.5  # metres, around the outermost thing
WIDTH = 64  # robots that are placed at once


def danger_map(policy: Policy, task: Task) -> DangerMap | None:
    """The map of the shield with the most weight. None without a shield, or if the task cannot be surveyed."""
    shields = [(weight, leaf) for weight, leaf in policy.leaves() if isinstance(leaf, Shielded)]
    weight, shield = max(shields, key=lambda found: found[0], default=(0.0, None))
    if shield is None:
        return None
    with closing(catalog.make_env(task, WIDTH, np.random.SeedSequence(0))) as env, threadpool_limits(1):
        survey, scene = getattr(env, "survey", None), env.scene(0)
        if survey is None or scene is None:
            return None
        reach = MARGIN + max(max(abs(s.x), abs(s.y)) + s.size[0] for s in scene[1:])
        centres = cell_centres(reach, CELLS)
        xy = np.stack(np.meshgrid(centres, centres), -1).reshape(-1, 2)

        def cornered(heading: float, speed: float) -> np.ndarray:
            obs = survey(0, xy, np.full(len(xy), heading), speed).astype(np.float32)
            return shield.barrier.danger(obs, np.zeros(len(obs), np.int64)).min(1) > shield.threshold

        headings = np.linspace(0, 2 * np.pi, HEADINGS, endpoint=False)
        shares = {s: np.mean([cornered(h, s) for h in headings], 0).reshape(CELLS, CELLS) for s in SPEEDS}
    return DangerMap(scene, reach, shares, shield.threshold, weight)
