"""No command loses a file, or takes another run's for its own."""

import shutil
import signal
from contextlib import closing

import pytest
from small_runs import contents, no_pages, small  # noqa: F401
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

import flipsafe
from flipsafe import CPO, EnvConfig, FlipsafeError
from flipsafe.errors import Interrupted
from flipsafe.runner import run
from flipsafe.runner.run import fit, prepare
from flipsafe.runner.signals import stop_on_sigterm
from flipsafe.storage.files import own_files, replacing
from flipsafe.storage.metrics import MetricsLog, read_metrics

POLICY, STATE = "policy.safetensors", "state.safetensors"


def train(out, **settings):
    return flipsafe.train(small(out, **settings))


def interrupted(out, **settings):
    """Stops after one update."""
    with pytest.raises(Interrupted):
        fit(*prepare(small(out, **settings)), stop=lambda: True)


def refused(out, cause, **settings):
    before = contents(out)
    with pytest.raises(FlipsafeError, match=cause):
        train(out, **settings)
    assert contents(out) == before


@pytest.mark.parametrize(
    "name", ["config.yaml", "comparison.csv", "identity.json", STATE, "video.mp4", "checkpoints/step-1.safetensors"]
)
def test_a_users_file_is_never_overwritten(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("seed: 0\nout: here\n")
    refused(tmp_path, name)


def test_comments_in_a_config_are_kept(tmp_path):
    train(tmp_path)
    text = (tmp_path / "config.yaml").read_text() + "# for figure 3\n"
    (tmp_path / "config.yaml").write_text(text)
    train(tmp_path)
    assert (tmp_path / "earlier/config/config.yaml").read_text() == text


def test_a_finished_run_without_its_state_is_not_started_again(tmp_path):
    train(tmp_path)
    (tmp_path / STATE).unlink()
    train(tmp_path)
    refused(tmp_path, "has no state.safetensors.*init=", steps=640)


def test_an_unfinished_run_without_its_state_keeps_what_it_had(tmp_path):
    for label in ("no-state", "no-state-2"):
        interrupted(tmp_path, steps=640)
        before = contents(tmp_path)
        (tmp_path / STATE).unlink()
        interrupted(tmp_path, steps=640)
        for name in (POLICY, "metrics.csv"):
            assert (tmp_path / "earlier" / label / name).read_bytes() == before[tmp_path / name]


def test_too_many_steps_can_be_taken_back(tmp_path):
    interrupted(tmp_path, steps=1e9)
    refused(tmp_path, "has done 64", steps=10)
    train(tmp_path)
    assert [row["steps"] for row in read_metrics(tmp_path)] == [64, 128, 192, 256, 320]


def test_another_evaluation_keeps_the_earlier_one_and_the_same_needs_no_copy(tmp_path):
    train(tmp_path)
    train(tmp_path)
    assert not (tmp_path / "earlier").exists()
    (tmp_path / "video.mp4").write_text("film")
    first = (tmp_path / "evaluation.json").read_bytes()
    train(tmp_path, episodes=5)
    train(tmp_path, episodes=6)
    assert (tmp_path / "earlier/evaluation/evaluation.json").read_bytes() == first
    assert (tmp_path / "earlier/evaluation-2/episodes.csv").read_text().count("\n") == 1 + 5
    assert (tmp_path / "earlier/evaluation/video.mp4").exists() and not (tmp_path / "video.mp4").exists()


def test_results_return_if_nothing_takes_their_place(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path, "label", ["result"]):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [tmp_path / "result"]


def test_a_folder_without_a_config_knows_its_own_files(tmp_path):
    table = tmp_path / "table.tex"
    for text in ("first", "second"):
        with own_files(tmp_path, [table.name]):
            table.write_text(text)
    assert not (tmp_path / "earlier").exists()
    table.write_text("edited")
    with own_files(tmp_path, [table.name]):
        table.write_text("third")
    assert (tmp_path / "earlier/edited/table.tex").read_text() == "edited"
    (tmp_path / "mine.csv").touch()
    with pytest.raises(FlipsafeError, match=r"mine\.csv from elsewhere"), own_files(tmp_path, ["mine.csv"]):
        pass


def test_a_full_disk_while_extending_leaves_the_policy(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    train(tmp_path)
    policy = (tmp_path / POLICY).read_bytes()
    with pytest.raises(FlipsafeError, match="the disk is full"):
        fit(*prepare(small(tmp_path, steps=640)), lambda row: monkeypatch.setattr("os.fsync", no_space))
    assert (tmp_path / POLICY).read_bytes() == (tmp_path / "earlier/step-320" / POLICY).read_bytes() == policy


@pytest.mark.parametrize("name", ["finished.json", POLICY])
def test_a_lost_end_is_made_again_from_the_state(name, tmp_path):
    train(tmp_path)
    before = contents(tmp_path)
    (tmp_path / name).unlink() if name == POLICY else (tmp_path / name).write_text('{"ste')
    train(tmp_path)
    assert all((tmp_path / own).read_bytes() == before[tmp_path / own] for own in (name, POLICY, "metrics.csv"))


@pytest.mark.parametrize(
    ("name", "other", "cause"),
    [
        (STATE, {"seed": 1}, r"another run's \(seed is 1 there and 0 here\)"),
        (STATE, {"algo": CPO(hidden=[4])}, r"another run's \(algo.name is cpo there"),
        (POLICY, {"seed": 1}, "not this run's own policy"),
        (POLICY, {"env": EnvConfig("SafePendulum-v0", num_envs=4)}, "env.id is SafePendulum-v0 there"),
    ],
)
def test_another_runs_file_is_refused(name, other, cause, tmp_path):
    train(tmp_path / "run")
    interrupted(tmp_path / "other", **other)
    shutil.copy(tmp_path / "other" / name, tmp_path / "run")
    refused(tmp_path / "run", cause, steps=640 if name == STATE else 320)


def test_a_state_that_another_process_has_passed_is_not_resumed(tmp_path, monkeypatch):
    interrupted(tmp_path)
    claim = run.claim

    def overtaken(*arguments):
        monkeypatch.setattr(run, "claim", claim)
        interrupted(tmp_path)
        return claim(*arguments)

    monkeypatch.setattr(run, "claim", overtaken)
    with pytest.raises(FlipsafeError, match="Another process"):
        train(tmp_path)
    assert len(read_metrics(tmp_path)) == 2


def log_rows(folder, after, rows, settings=None):
    with closing(MetricsLog(folder, settings or {}, after)) as log:
        for row in rows:
            log.add(row)


ROWS = [{"steps": 10.0 * n, "wall_time": 1.5 + n, "a/b": n / 4, "c/d": 1e-9 * n} for n in (1, 2, 4)]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";"),
        lambda text: "\ufeff" + text.replace(",", ";").replace(".", ",").replace("e-", "E-"),
        lambda text: "\n".join(",".join(f'"{x}"' for x in line.split(",")) for line in text.splitlines()),
        lambda text: text.replace("\n", ",my note\n") + ",,,,total\n",
        lambda text: text + "30,3.",
    ],
    ids=["semicolons", "decimal commas", "quoted", "with notes", "cut short"],
)
def test_metrics_go_on_however_they_were_saved(resave, tmp_path):
    log_rows(tmp_path, 0, ROWS[:2])
    path = tmp_path / "metrics.csv"
    path.write_text(text := resave(path.read_text()))
    assert read_metrics(tmp_path) == ROWS[:2]
    log_rows(tmp_path, 20, ROWS[2:])
    assert read_metrics(tmp_path) == ROWS
    assert (tmp_path / "earlier/metrics/metrics.csv").read_text() == text


def test_unreadable_metrics_are_refused_and_left(tmp_path):
    train(tmp_path)
    (tmp_path / "metrics.csv").write_text("steps;a/b\n64;1.234.567\n")
    refused(tmp_path, r"metrics\.csv cannot be read", steps=640)


def test_a_metric_may_come_late(tmp_path):
    rows = [ROWS[0], ROWS[1] | {"late/one": 2.0}, ROWS[2]]
    log_rows(tmp_path, 0, rows)
    assert read_metrics(tmp_path) == rows


def test_a_live_tensorboard_follows_a_resume_and_forgets_lost_work(tmp_path):
    log_rows(tmp_path, 0, ROWS[:2])
    live = EventAccumulator(str(tmp_path), tensor_size_guidance={"scalars": 100}).Reload()
    log_rows(tmp_path, 10, ROWS[2:])
    for board in (live, EventAccumulator(str(tmp_path), tensor_size_guidance={"scalars": 100})):
        assert [point.step for point in board.Reload().Tensors("a/b")] == [10, 40]


def test_tensorboard_has_every_runs_keys_under_its_name_and_a_chart_with_the_limit(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
    from tensorboard.plugins.base_plugin import TBContext
    from tensorboard.plugins.custom_scalar.custom_scalars_plugin import CustomScalarsPlugin
    from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
    from tensorboard.plugins.scalar.scalars_plugin import ScalarsPlugin
    from werkzeug.test import Client

    monkeypatch.chdir(tmp_path)
    train("runs/ppo")
    train("runs/cpo", algo=CPO(hidden=[4]))
    events = EventMultiplexer().AddRunsFromDirectory("runs").Reload()
    context = TBContext(data_provider=MultiplexerDataProvider(events, "runs"), plugin_name_to_instance={})
    context.plugin_name_to_instance["scalars"] = ScalarsPlugin(context)

    hparams = HParamsPlugin(context).get_plugin_apps()
    columns = Client(hparams["/experiment"]).post(json={}).json["hparamInfos"]
    assert {"algo.clip", "algo.damping"} <= {column["name"] for column in columns}
    asked = {"sliceSize": 10, "allowedStatuses": ["STATUS_UNKNOWN"]}
    rows = Client(hparams["/session_groups"]).post(json=asked).json["sessionGroups"]
    assert [row["name"] for row in rows] == ["runs/cpo", "runs/ppo"]

    charts = CustomScalarsPlugin(context).get_plugin_apps()
    (chart,) = Client(charts["/layout"]).get().json["category"][0]["chart"]
    lines = Client(charts["/scalars"]).get(query_string={"run": "ppo", "tag": chart["multiline"]["tag"][0]}).json
    assert {"risk/estimate", "risk/limit"} <= lines["tag_to_events"].keys()


@pytest.fixture
def handlers():
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGUSR2)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def test_a_scheduler_requeues_only_after_the_save(tmp_path, handlers):
    def bypass(number, frame):
        pass

    def requeue(number, frame):
        raise SystemExit(len(read_metrics(tmp_path)) if (tmp_path / STATE).exists() else 0)

    bypass.__module__ = "submitit.core.job_environment"
    signal.signal(signal.SIGTERM, bypass)
    signal.signal(signal.SIGUSR2, requeue)
    numbers = iter([signal.SIGTERM, signal.SIGTERM, signal.SIGUSR2])
    with pytest.raises(SystemExit, match="3"):
        fit(*prepare(small(tmp_path)), lambda row: signal.raise_signal(next(numbers)))


@pytest.mark.parametrize("phase", ["flipsafe.runner.run.keep_the_best", "flipsafe.jobs.train.assess"])
def test_sigterm_after_the_training_says_so_and_loses_nothing(phase, tmp_path, monkeypatch, handlers):
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="Stopped") as stop, stop_on_sigterm():
        patch.setattr(phase, lambda *arguments: signal.raise_signal(signal.SIGTERM))
        train(tmp_path)
    rows = read_metrics(tmp_path)
    assert stop.value.signal == signal.SIGTERM
    assert len(train(tmp_path).evaluation) == 2 and read_metrics(tmp_path) == rows
