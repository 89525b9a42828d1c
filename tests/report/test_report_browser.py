"""The pages as a reader sees them, in headless Chromium on a laptop and on a phone."""

import os
import shutil

import made_up_results as made_up
import numpy as np
import pytest

from flipsafe.conf.schema import CompareConfig
from flipsafe.jobs.compare import compare
from flipsafe.report.publish import publish, publish_flip
from flipsafe.risk.measures import Chance, Cost
from flipsafe.scene import DangerMap, Frame, Shape

SCREENS = [(1366, 768), (390, 844)]
SMALLEST_TEXT = 11  # pixels
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
LONG = "algo=ppo_lag,env=SafetyPointGoal1-v0,risk.limit=25,seed="
MEASURE = """() => {
  const all = query => [...document.querySelectorAll(query)].filter(e => e.checkVisibility());
  const box = e => e.getBoundingClientRect();
  return {
    text: Math.min(...all("main *").map(e => parseFloat(getComputedStyle(e).fontSize))),
    lettering: all("[data-lettering]").map(e => e.dataset.lettering * box(e).width / e.naturalWidth),
    broken: all("img").filter(e => !e.naturalWidth).length,
    sideways: [document.documentElement, ...all(".table, .tile, .card")].some(e => e.scrollWidth > e.clientWidth),
    first: all("h1, #verdict, .tile, dd, td").filter(e => box(e).bottom <= innerHeight).map(e => e.innerText).join(" "),
  };
}"""


@pytest.fixture(scope="module")
def tab():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        path = None
    if not path:
        stop = pytest.fail if os.environ.get("FLIPSAFE_REQUIRE_BROWSER") == "1" else pytest.skip
        stop("needs the playwright package, and chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE).new_page(offline=True)


def certified(out):
    result = made_up.flip(out, [0.01, 0.05, 0.2, 0.6], weights={1: 0.7, 2: 0.3}, name=LONG)
    things = [Shape("goal", 2, 1, (0.3,)), Shape("hazard", 1, 0.8, (0.2,))]
    walk = [Frame([Shape("robot", x, x / 2, (0.1,)), *things], float(x == 1), x == 0.5) for x in np.arange(8) / 4]
    result.validation.recordings = [walk] * 2
    result.validation.danger = DangerMap(walk[0].scene, 3, {0.0: np.eye(8), 1.0: np.eye(8)}, 0.04, 0.7)
    publish_flip(result)
    return ["Certified", "9.2%", "limit 10%", "At most 10% of episodes (1 in 10)", made_up.MEANING, result.basis, "5.4"]


def two_limits(out):
    result = made_up.policy(out, np.arange(900) % 9, 21, Cost(limits={"hazards": 5, "vases": 10}), name=LONG)
    publish(result)
    return ["Limit met", "limit 5: met", "limit 10: met", "cost from vases is at most 10", made_up.MEANING, "20.9"]


def unproved(out):
    publish(made_up.policy(out, np.arange(900) % 9, 21, Cost(), capped=False))
    return ["No proof", "env.max_episode_cost", "no upper bound", "limit 25", made_up.MEANING, "20.9"]


def sweep(out):
    for task in ("SafetyPointGoal1-v0", "SafetyHalfCheetahVelocity-v1"):
        for seed in range(2):
            made_up.run_folder(out / task / f"{LONG}{seed}", 20 + seed, 0, seed, task, Chance(0.05))
    compare(CompareConfig(str(out), str(out)))
    return ["Limit met for all 4 policies", "PPO-Lagrangian", "20.5", "5%", "2 of 2"]


@pytest.mark.parametrize("write", [certified, two_limits, unproved, sweep])
def test_the_first_screen_has_the_answer_and_all_text_can_be_read(tab, tmp_path, write):
    wanted = write(tmp_path)
    tab.goto((tmp_path / "report.html").as_uri())
    for width, height in SCREENS:
        tab.set_viewport_size({"width": width, "height": height})
        seen = tab.evaluate(MEASURE)
        assert [words for words in wanted if words not in seen["first"]] == [], width
        assert not seen["sideways"] and not seen["broken"], width
        assert min(seen["text"], min(seen["lettering"])) >= SMALLEST_TEXT, width
