"""Runs the manual's commands and Python examples, at small sizes."""

# ruff: noqa: F811
import re
import shlex
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from command_line import call  # noqa: F401

import flipsafe
from flipsafe.conf.defaults import choose_task
from flipsafe.runner.run import fit

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
SMALL = {
    "train": ["steps=600", "episodes=2", "checkpoints=0", "threads=1"],
    "flip": ["steps=600", "episodes=30", "max_episodes=30", "checkpoints=0", "threads=1"],
    "evaluate": ["episodes=2", "threads=1"],
}
# These need a cluster, a service or the official package, or are many jobs. They have tests of their own, so here
# their keys are checked and their jobs are not run.
ELSEWHERE = re.compile(
    r"launcher|wandb|official|parity|Safety(Ant|Doggo|Racecar)(?!Vel)| -m |name (benchmark|baselines)"
)
DRAWN = ("README.md", "reports.md")  # whose single policies get their pages, which take most of a small job's time


def blocks(page, *languages):
    return [
        code for kind, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M) if kind in languages
    ]


def commands(elsewhere):
    """Each once, under the first page that has it."""
    found = {}
    for page in PAGES:
        for line in "".join(blocks(page, "", "sh", "bash")).replace("\\\n", "").splitlines():
            line = re.sub(r"^python (train|evaluate)\.py", r"flipsafe \1", line)
            if line.startswith("flipsafe ") and bool(ELSEWHERE.search(line)) == elsewhere:
                words = shlex.split(line, comments=True)[1:]
                words = [word for word in words if not re.match("hydra[./]launcher", word)]
                found.setdefault(tuple(words), pytest.param(words, page, id=f"{page.name}: {line[9:50]}"))
    return list(found.values())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A finished run to stand in for a named one. It has a shield if the name says so."""

    @cache
    def run(shielded):
        keys = {"shield": flipsafe.BarrierConfig(), "risk": flipsafe.Chance(0.5)} if shielded else {}
        out = tmp_path_factory.mktemp("docs") / "run"
        return flipsafe.train(flipsafe.TrainConfig(steps=600, episodes=2, out=str(out), **keys)).out

    return lambda name: run(bool(re.search("shield|main|barrier", name)))


@pytest.fixture
def folder(call, tmp_path, monkeypatch):
    """The reader's, with the examples and each file that a page shows under its name. Levels train in this process."""
    for example in (ROOT / "examples").glob("*.py"):
        shutil.copy(example, tmp_path)
    for code in (code for page in PAGES for code in blocks(page, "python", "yaml")):
        if named := re.match(r"# (\w+\.(py|yaml))\n", code):
            (tmp_path / named[1]).write_text(code)

    def train_all(runs, task, config, tell):
        for run in runs:
            fit(run, task)
        return {}

    monkeypatch.setattr("flipsafe.launch.levels.train_all", train_all)
    return tmp_path


@pytest.mark.parametrize(("words", "page"), commands(elsewhere=False))
def test_commands(words, page, saved, call, folder, monkeypatch, capsys):
    if page.name not in DRAWN:
        monkeypatch.setattr("flipsafe.report.publish.write_report", lambda *_, **__: None)
    for key, _, value in (word.partition("=") for word in words):
        if key in ("checkpoint", "candidates", "init", "shield.init", "runs"):
            for name in re.findall(r"runs/[\w-]+", value):
                shutil.copytree(saved(name), Path(name, "seed=0") if key == "runs" else name, dirs_exist_ok=True)
    capsys.readouterr()
    words = [re.sub(r"^(levels|unshielded)=\d+", r"\1=1", word) for word in words]
    status, text = call(*words, *SMALL.get(words[0], []))
    # So little training may leave a flip without a certificate.
    assert not status or (words[0], status) == ("flip", 1)
    assert re.search("Report: |Plots and |onnx", text)


@pytest.mark.parametrize(("words", "page"), commands(elsewhere=True))
def test_the_keys_of_commands_that_run_elsewhere(words, page, call, folder, monkeypatch):
    checked = []

    def check(command, config, **_):
        if command != "parity":
            config.check()
        checked.append(choose_task(config.env))
        return 0.0

    for module in ("app", "multirun"):
        monkeypatch.setattr(f"flipsafe.cli.{module}.run_job", check)
    words = [re.sub(r"n_trials=\d+", "n_trials=1", word) for word in words if not word.startswith("seed=")]
    # One job of a packaged sweep. test_multirun.py checks their lists.
    one = ["env=SafetyPointGoal1-v0", "algo=cpo"] if {"benchmark", "baselines"} & set(words) else []
    assert not call(words[0], *one, *words[1:], "seed=0", "hydra/hydra_logging=none")[0] and checked


def test_the_python_example(folder):
    (code,) = blocks(DOCS / "configuration.md", "python")
    names = {}
    exec(code.replace('out="runs/chance"', 'out="runs/chance", steps=600, episodes=2'), names)
    assert names["truncated"] and len(names["result"].evaluation) == 2


def test_the_tutorials_loop(saved, folder):
    shutil.copytree(saved("mix"), "runs/mix")
    names = {}
    exec(*blocks(DOCS / "tutorial.md", "python"), names)
    assert names["truncated"]


def test_the_tabular_example(capsys):
    exec(*blocks(DOCS / "tabular.md", "python"), {})
    assert float(capsys.readouterr().out) == 0


def test_the_config_file(call, folder):
    status, text = call("train", "--config-name", "mine.yaml", *SMALL["train"])
    assert not status and "P(episode cost > 25)" in text.splitlines()[-1]


def test_the_manuals_own_classes_from_python(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    names = {}
    exec(blocks(DOCS / "extending.md", "python")[-1].replace("steps=1e5", "steps=600, episodes=2"), names)
    assert names["result"].risk.name == "cvar:CVaR" and names["policy"].network.model.blocks == 2
    assert flipsafe.train(replace(names["config"], steps=1200)).out == names["result"].out


@pytest.mark.parametrize("example", ["my_algorithm.py", "my_model.py"])
def test_the_manual_shows_the_examples_as_they_are(example):
    source = (ROOT / "examples" / example).read_text()
    assert len(source.splitlines()) <= 40
    assert source.partition('"""\n\n')[2] in blocks(DOCS / "extending.md", "python")


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.+?\]\(docs/(.+?)\)", PAGES[0].read_text(), re.M))
    assert {page.name for page in PAGES[1:]} == listed


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", target.read_text(), flags=re.S | re.M), re.M)
            slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in slugs, f"{path}#{anchor}"
