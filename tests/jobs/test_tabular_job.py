"""The job that reproduces the three experiments."""

import json

import pytest
from matplotlib.figure import Figure

from flipsafe.conf.schema import TabularConfig
from flipsafe.errors import FlipsafeError
from flipsafe.jobs.tabular import tabular


def test_the_experiments_show_what_the_theory_predicts(tmp_path, capsys):
    out = tmp_path / "new" / "folder"
    figures = tabular(TabularConfig(1, out))
    assert json.loads((out / "tabular.json").read_text()) == figures
    for name in ("chain", "grid", "aisle"):
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        pdf = (out / f"{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert str(out) in capsys.readouterr().out

    assert len(figures["chain"]["policies"]) == 4
    for row in figures["chain"]["policies"]:
        assert row["mean_return"] == pytest.approx(5 / row["damage_probability"], rel=0.02)
        over = 0 if row["constraint"] == "almost sure" else pytest.approx((5 / 6) ** 6, abs=0.006)
        assert row["over_budget"] == over

    grid = figures["grid"]
    assert (grid["unsafe_pairs"], grid["exact_runs"]) == (grid["pairs"], grid["runs"])

    assured, penalised, plain = figures["aisle"]["learners"]
    assert assured["most_wall_hits"] <= 31 < penalised["mean_wall_hits"] < plain["mean_wall_hits"]
    assert assured["mean_steps_to_first_arrival"] < penalised["mean_steps_to_first_arrival"]


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(FlipsafeError, match="seed"):
        tabular(TabularConfig(-1, tmp_path))
    (tmp_path / "file").touch()
    with pytest.raises(FlipsafeError, match="is a file, not a folder"):
        tabular(TabularConfig(0, tmp_path / "file"))


@pytest.mark.parametrize("name", ["grid.png", "chain.pdf", "tabular.json"])
def test_a_file_from_elsewhere_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"seed": "mine"}')
    with pytest.raises(FlipsafeError, match=f"already holds a {name}"):
        tabular(TabularConfig(0, tmp_path))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: '{"seed": "mine"}'}


def test_a_folder_of_the_first_release_is_reused_and_its_files_kept(tmp_path, monkeypatch):
    old = {"tabular.json": json.dumps(dict.fromkeys(["seed", "chain", "grid", "aisle"], 0)), "grid.png": "old"}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    for name in ("_chain", "_grid", "_aisle"):
        monkeypatch.setattr(f"flipsafe.jobs.tabular.{name}", lambda seeds: ({}, Figure((1, 1))))
    monkeypatch.setattr("flipsafe.report.tabular.summary", str)
    for seed in (1, 2):
        tabular(TabularConfig(seed, tmp_path))
    assert json.loads((tmp_path / "tabular.json").read_text())["seed"] == 2
    assert {path.name: path.read_text() for path in tmp_path.glob("earlier/*/*")} == old
