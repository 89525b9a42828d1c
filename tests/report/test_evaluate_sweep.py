"""`flipsafe evaluate` on a sweep's folder."""

import json

import pytest
from made_up_results import run_folder

from flipsafe import Chance, EnvConfig, EvaluateConfig, FlipsafeError, evaluate
from flipsafe.runner.opening import open_all


@pytest.fixture
def add_run(tmp_path, saved):
    def add(seed, task="Planning2D-v0", **keys):
        return saved(
            run_folder(tmp_path / "grid" / f"seed={seed}", seed=seed, task=task, risk=Chance(0.1)), task, **keys
        )

    return add


@pytest.fixture
def again(tmp_path, monkeypatch, capsys):
    """Evaluates the sweep. Returns the comparison, and the runs that were not played."""
    monkeypatch.setattr("flipsafe.report.pages.learning_curves", lambda groups: {})

    def run(**keys):
        keys = {"episodes": 3, "out": str(tmp_path / "out"), "threads": 1} | keys
        result = evaluate(EvaluateConfig(checkpoint=tmp_path / "grid", **keys))
        lines = capsys.readouterr().out.splitlines()
        return result, [line.split()[3].rstrip(":") for line in lines if line.endswith("evaluated already")]

    return run


def test_each_finished_run_is_played_and_the_others_are_listed(add_run, again, tmp_path):
    runs = [add_run(seed, action=(0.7, seed / 2)) for seed in range(3)]
    add_run(3, "SafePendulum-v0", action=(0.0,))
    (tmp_path / "grid" / "seed=2" / "evaluation.json").unlink()
    variant = EnvConfig(hazard_radius=1.0)
    result, _ = again(env=variant)

    alone = evaluate(EvaluateConfig(variant, checkpoint=runs[1], episodes=3, out=str(tmp_path / "one"), threads=1))
    (group,) = result.groups
    assert [run.seed for run in group.runs] == [0, 1] and group.task == "Planning2D-v0 (hazard_radius=1.0)"
    assert group.runs[1].returns == alone.evaluation.returns != group.runs[0].returns
    assert "unfinished" in result.left_out["seed=2"] and "env.hazard_radius" in result.left_out["seed=3"]
    assert (result.out / "table.tex").exists()
    assert [source.name for source in open_all([tmp_path / "grid"])][:2] == runs[:2]


def test_the_same_command_plays_only_what_has_changed(add_run, again, saved, tmp_path):
    for seed in range(3):
        add_run(seed)
    assert again()[1] == []
    add_run(3)
    saved(tmp_path / "grid" / "seed=1", action=(0.1, 0.1))
    (tmp_path / "out" / "seed=2" / "evaluation.json").unlink()
    assert again(threads=2)[1] == ["seed=0"]

    (tmp_path / "grid" / "seed=3" / "policy.safetensors").write_bytes(b"")
    result, reused = again(episodes=4)
    assert not reused and [run.episodes for run in result.runs] == [4, 4, 4] and "damaged" in result.left_out["seed=3"]
    assert again(episodes=4, callbacks=[print])[1] == []


def test_a_key_that_fits_no_run_is_an_error(add_run, again, tmp_path):
    stored = tmp_path / add_run(0) / "evaluation.json"
    with pytest.raises(FlipsafeError, match=r"could be evaluated.*nearest is 'official'"):
        again(env=EnvConfig(backend="oficial"))
    assert not (tmp_path / "out").exists()
    with pytest.raises(FlipsafeError, match="holds a training run"):
        again(out=str(tmp_path / "grid"))
    assert json.loads(stored.read_text())["episodes"] == 200
    stored.unlink()
    with pytest.raises(FlipsafeError, match=r"has finished\. seed=0: unfinished"):
        again()
