"""Runs the manual's commands and Python examples, at small sizes."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import flipsafe
from flipsafe.cli import main
from flipsafe.jobs.train import train

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = {
    "train": ["steps=600", "episodes=2", "checkpoints=0"],
    "flip": ["steps=600", "episodes=30", "max_episodes=30", "checkpoints=0"],
    "evaluate": ["episodes=2"],
}
# These need a cluster or the official package, and have tests of their own.
ELSEWHERE = re.compile(r"launcher|official|parity|SafetyAnt")


def blocks(page, *languages):
    return [
        code for kind, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M) if kind in languages
    ]


def commands():
    for page in PAGES:
        for line in "".join(blocks(page, "", "sh", "bash")).replace("\\\n", "").splitlines():
            line = re.sub(r"^python (train|evaluate)\.py", r"flipsafe \1", line)
            if line.startswith("flipsafe ") and not ELSEWHERE.search(line):
                yield pytest.param(shlex.split(line, comments=True), id=f"{page.name}: {line[9:50]}")


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    return train(flipsafe.TrainConfig(steps=600, episodes=2, out=str(tmp_path_factory.mktemp("docs") / "run"))).out


@pytest.mark.parametrize("words", list(commands()))
def test_commands(words, saved_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "corridor.py", tmp_path)
    for word in words:
        if word.startswith(("checkpoint=", "candidates=", "init=")):
            for name in re.findall(r"runs/[\w-]+", word):
                shutil.copytree(saved_run, name)
    words = [re.sub(r"^(levels|unshielded)=\d+", r"\1=1", word) for word in words]
    monkeypatch.setattr(sys, "argv", [*words, *SMALL.get(words[1], [])])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "")
    try:
        main()
    except SystemExit as stop:
        # So little training may leave a flip without a certificate.
        assert (words[1], stop.code) == ("flip", 1)
    assert re.search("Report: |Plots and |onnx", capsys.readouterr().out)


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks(ROOT / "docs" / "configuration.md", "python")
    names = {}
    exec(code.replace('out="runs/chance"', 'out="runs/chance", steps=600, episodes=2'), names)
    assert names["truncated"] and len(names["result"].evaluation) == 2


def test_the_config_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(*blocks(ROOT / "docs" / "configuration.md", "yaml"))
    monkeypatch.setattr(
        sys, "argv", ["flipsafe", "train", "--config-dir", ".", "--config-name", "mine", *SMALL["train"]]
    )
    monkeypatch.setenv("HYDRA_FULL_ERROR", "")
    main()
    assert "P(episode cost > 25)" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
