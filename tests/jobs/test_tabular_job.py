"""The job that reproduces the three experiments."""

import json

import pytest

from flipsafe.conf.schema import TabularConfig
from flipsafe.errors import FlipsafeError
from flipsafe.jobs.tabular import tabular


def test_the_experiments_show_what_the_theory_predicts(tmp_path, capsys):
    out = tmp_path / "new" / "folder"
    figures = tabular(TabularConfig(1, out))
    assert json.loads((out / "tabular.json").read_text()) == figures
    for name in ("chain", "grid", "aisle"):
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (out / f"{name}.pdf").read_bytes().startswith(b"%PDF")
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
    with pytest.raises(FlipsafeError, match="Cannot make the folder"):
        tabular(TabularConfig(0, tmp_path / "file"))
