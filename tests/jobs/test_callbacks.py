"""Callbacks, periodic evaluation, and what a run logs."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from small_runs import no_pages, small  # noqa: F401
from toy_tasks import Gamble

import flipsafe
from flipsafe import Cost, EnvConfig, FlipsafeError
from flipsafe.risk.measures import NoRisk
from flipsafe.runner.callbacks import Callback
from flipsafe.storage.metrics import read_metrics


class Diary(Callback):
    def __init__(self):
        self.entries = []

    def on_start(self, config):
        self.entries.append("start")

    def on_update(self, event):
        self.entries.append(event.steps)
        event.log("batch", event.batch.steps)
        event.policy.act(event.policy.observation_space.sample())

    def on_evaluation(self, event):
        assert event.metrics["eval/return"] == pytest.approx(event.evaluation.returns.mean)
        self.entries.append(("final" if event.final else "periodic", len(event.evaluation)))

    def on_end(self):
        self.entries.append("end")


def saved(folder):
    return [(folder / name).read_bytes() for name in ("policy.safetensors", "state.safetensors", "episodes.csv")]


@pytest.mark.parametrize("factory", [None, Gamble], ids=["native", "own env"])
def test_hooks_are_called_in_order_and_leave_the_training_as_it_was(factory, tmp_path):
    settings, diary = {"env": EnvConfig(num_envs=4)} if factory else {}, Diary()
    flipsafe.train(small(tmp_path / "plain", **settings), factory)
    flipsafe.train(small(tmp_path / "hooked", eval_every=150, eval_episodes=3, **settings), factory, [diary])
    assert diary.entries == ["start", 64, 128, ("periodic", 3), 192, 256, ("periodic", 3), 320, ("final", 2), "end"]
    assert saved(tmp_path / "hooked") == saved(tmp_path / "plain")
    rows = read_metrics(tmp_path / "hooked")
    assert [row["steps"] for row in rows if "eval/risk" in row] == [192, 320]
    assert {row["custom/batch"] for row in rows} == {64}
    assert rows[-1]["eval/length"] == rows[-1]["episode/length"] == (5 if factory else 40)


def test_a_stopped_run_is_evaluated_and_resumes_exactly(tmp_path, capsys):
    def enough(event):
        if event.steps >= 128:
            event.stop("good enough")

    result = flipsafe.train(small(tmp_path / "run"), callbacks=[enough])
    assert "stopped the training at step 128 (good enough)" in capsys.readouterr().out
    assert len(result.evaluation) == 2 and len(read_metrics(result.out)) == 2
    early = (result.out / "evaluation.json").read_bytes()
    flipsafe.train(small(tmp_path / "run"))
    flipsafe.train(small(tmp_path / "whole"))
    assert saved(tmp_path / "run") == saved(tmp_path / "whole")
    assert (tmp_path / "run/earlier/step-128/evaluation.json").read_bytes() == early


def test_a_callbacks_error_costs_no_training(tmp_path):
    diary = Diary()
    with pytest.raises(ZeroDivisionError):
        flipsafe.train(small(tmp_path), callbacks=[diary, lambda event: 1 / (event.steps - 128)])
    flipsafe.train(small(tmp_path), callbacks=[diary])
    assert diary.entries[:7] == ["start", 64, 128, "end", "start", 192, 256]


def test_callbacks_by_name_and_never_from_a_stored_config(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_hooks.py").write_text(
        "from flipsafe.runner.callbacks import Callback\n"
        "class StopAt(Callback):\n"
        "    def __init__(self, steps=64): self.steps = steps\n"
        "    def on_update(self, event):\n"
        "        if event.steps == self.steps: event.stop()\n"
    )
    for callbacks, steps in [(["my_hooks:StopAt"], 64), ([{"name": "my_hooks:StopAt", "steps": 192}], 192)]:
        flipsafe.train(small(tmp_path / "run", callbacks=callbacks))
        assert read_metrics(tmp_path / "run")[-1]["steps"] == steps
    del sys.modules["my_hooks"]
    flipsafe.train(small(tmp_path / "run"))
    assert "my_hooks" not in sys.modules


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("StopAt", "not a callback"),
        ("math:pi", "not a callback"),
        (Gamble, "not a callback"),
        ("no_such_hooks:Stop", "no module"),
        ({"name": Diary, "pages": 3}, "Cannot make the callback Diary.*pages"),
    ],
)
def test_what_is_no_callback_is_refused_at_once(given, cause, tmp_path):
    with pytest.raises(FlipsafeError, match=cause):
        flipsafe.train(small(tmp_path / "run"), callbacks=[given])
    assert not (tmp_path / "run").exists()


class Talkative(Gamble):
    def step(self, action):
        info = {"cost": 3.0, "cost_fire": 1.0, "cost_ice": 2.0, "speed": 0.25, "mood": "calm", "odd": float("inf")}
        return *super().step(action)[:4], info


@pytest.mark.parametrize("risk", [NoRisk(), Cost(limits={"fire": 4, "ice": 7})], ids=["none", "limits"])
def test_what_is_logged(risk, tmp_path):
    flipsafe.train(small(tmp_path, env=EnvConfig(num_envs=4), risk=risk, eval_every=320), Talkative)
    row = read_metrics(tmp_path)[-1]
    assert {key: x for key, x in row.items() if key in ("info/speed", "info/mood", "info/odd")} == {"info/speed": 0.25}
    assert row["episode/cost"] == row["eval/cost"] == 15
    limits = {key: x for key, x in row.items() if key.startswith(("risk/limit", "eval/risk", "episode/cost_"))}
    assert limits == {
        f"{tag}_{name}": x
        for name, cost in (("fire", 5), ("ice", 10))
        if risk.limits
        for tag, x in (("risk/limit", risk.limits[name]), ("eval/risk", cost), ("episode/cost", cost))
    }
    assert {key for key in row if "estimate" in key} == {f"risk/estimate_{name}" for name in risk.limits}


def test_wandb_is_an_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(FlipsafeError, match=r"pip install 'flipsafe\[wandb\]'"):
        flipsafe.train(small(tmp_path, wandb="project"))


def test_wandb_captures_a_run_offline(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    folders = {f"WANDB_{kind}_DIR": str(tmp_path / "home") for kind in ("CONFIG", "CACHE", "DATA")}
    quiet = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
    # These would ask the machine, and a cloud's metadata service, about the hardware.
    unmonitored = {f"WANDB_X_DISABLE_{what}": "true" for what in ("STATS", "META", "MACHINE_INFO", "VIEWER")}
    for name, value in (folders | quiet | unmonitored).items():
        monkeypatch.setenv(name, value)
    wandb = pytest.importorskip("wandb")
    try:
        result = flipsafe.train(small(tmp_path / "run", wandb="project", eval_every=320))
    finally:
        wandb.teardown()
    (log,) = (tmp_path / "run/wandb").glob("offline-run-*/*.wandb")
    stored = log.read_bytes()
    assert json.loads((tmp_path / "run/wandb.json").read_text())["id"] in log.name
    assert stored.count(b"risk/total_cost") >= 5 and b"eval/return" in stored and b"algo.hidden" in stored
    assert repr(result.evaluation.returns.mean).encode()[:8] in stored


def test_the_manuals_callback(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs/hooks.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", manual, re.S)).replace("Patience(5)", "Patience(0)")
    names = {}
    exec(code.replace("steps=1e5, eval_every=1e4", "steps=1e5, eval_every=1, episodes=2"), names)
    (row,) = read_metrics(names["result"].out)
    assert row["custom/best_return"] == row["eval/return"]
