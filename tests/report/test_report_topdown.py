"""The unsafe region and the video."""

import io
from contextlib import closing

import av
import numpy as np
import pytest
from made_up_results import evaluation
from matplotlib.colors import to_rgb

from flipsafe import EvaluateConfig, FlipsafeError, evaluate
from flipsafe.envs import catalog
from flipsafe.policies.barriers import Barrier, action_grid
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.shielded import Shielded
from flipsafe.report import topdown
from flipsafe.report.danger import danger_map
from flipsafe.report.publish import publish
from flipsafe.report.style import ORANGE, RED
from flipsafe.report.video import MOST_FRAMES, film
from flipsafe.risk.measures import Chance
from flipsafe.risk.results import PolicyResult
from flipsafe.runner.evaluator import Evaluator
from flipsafe.scene import Frame, Shape, cell_centres
from flipsafe.scene_image import FLOOR, LOOKS, View, rgb_array

GOAL = catalog.resolve("SafetyPointGoal1-v0")


def decoded(data):
    with av.open(io.BytesIO(data)) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.format.name) == ("h264", "yuv420p")
        return list(container.decode(stream))


def columns_in(frame, colour):
    distance = np.abs(frame.to_ndarray(format="rgb24") - 255 * np.array(to_rgb(colour))).max(2)
    return np.nonzero(distance[80:] < 40)[1]  # under the key


def test_the_map_of_a_barrier_that_fears_near_hazards_lies_on_the_hazards(tmp_path, steady, page):
    with closing(catalog.make_env(GOAL, 1, np.random.SeedSequence(0))) as env:
        lidar = slice(env.lidars["hazard"], env.lidars["hazard"] + 16)

    class Wary(Barrier):
        def __post_init__(self):
            """It has no network."""

        def danger(self, obs, left=None):
            return obs[:, lidar].max(1, keepdims=True)  # 1 - distance / 3

    plain = steady(GOAL.id, (0, 0))
    shielded = Shielded(plain, Wary(None, None, action_grid(plain.action_space, 3)), 1 - 0.4 / 3)
    assert danger_map(plain, GOAL) is None
    survey = danger_map(Mixture([plain, Mixture([shielded, plain], [0.5, 0.5])], [0.4, 0.6]), GOAL)
    assert survey.weight == 0.3

    for cornered in survey.cornered.values():
        x, y = np.meshgrid(*[cell_centres(survey.reach, len(cornered))] * 2)
        nearest = np.min([np.hypot(x - s.x, y - s.y) for s in survey.scene if s.role == "hazard"], 0)
        assert (cornered[nearest < 0.39] == 1).all() and (cornered[nearest > 0.41] == 0).all() and cornered.any()

    publish(PolicyResult("run", GOAL.id, Chance(0.1), evaluation([0]), tmp_path, danger=survey))
    assert (tmp_path / "plots" / "danger.pdf").exists()
    assert "can be wrong" in page(tmp_path).text and "guarantee" not in page(tmp_path).text


@pytest.mark.parametrize("name", ["CarButton2", "PointPush2", "PointCircle2"])
def test_every_thing_of_a_task_is_in_the_key(name):
    with closing(catalog.make_env(catalog.resolve(f"Safety{name}-v0", "native"), 1, np.random.SeedSequence(0))) as env:
        scene = env.scene(0)
    (legend,) = topdown.trajectories([[Frame(scene, 0.0, False)]]).legends
    assert {text.get_text() for text in legend.texts} == {shape.role for shape in scene} | {"path", "damage"}


def test_a_video_marks_interventions_and_damage_when_and_where_they_happen():
    count = 4 * MOST_FRAMES + 1
    recording = [
        Frame([Shape("robot", 4 * t / count, 0, (0.1,)), Shape("goal", 4, 0, (0.2,))], float(t == 752), t == 253)
        for t in range(count)
    ]
    frames = decoded(film([recording]))
    assert 100 < len(frames) <= MOST_FRAMES + 1
    early, middle, last = frames[len(frames) // 8], frames[len(frames) // 2], frames[-1]
    assert not len(columns_in(early, ORANGE)) and len(columns_in(middle, ORANGE))
    assert not len(columns_in(middle, RED))
    assert columns_in(last, RED).mean() > columns_in(last, ORANGE).mean() + 100


def test_evaluate_writes_a_video_and_puts_it_in_the_page(tmp_path, saved, page):
    out = tmp_path / "out"
    evaluate(EvaluateConfig(checkpoint=saved(tmp_path / "run"), episodes=1, video=True, out=str(out), threads=1))
    assert len(decoded((out / "video.mp4").read_bytes())) == 41
    assert len(page(out).all("video")) == 1

    # A video of other episodes must not stay beside the next page.
    evaluate(EvaluateConfig(checkpoint=str(tmp_path / "run"), episodes=1, out=str(out), threads=1))
    assert not (out / "video.mp4").exists() and not page(out).all("video")
    assert len(list(out.glob("earlier/*/video.mp4"))) == 1


def test_a_video_of_a_task_without_a_scene_is_refused_before_any_episode(tmp_path, saved, monkeypatch):
    monkeypatch.delattr(Evaluator, "play")
    names = [saved(tmp_path / "a"), saved(tmp_path / "b", "SafePendulum-v0", (0.0,))]
    with pytest.raises(FlipsafeError, match="SafePendulum-v0 has none"):
        evaluate(EvaluateConfig(checkpoint=names, video=True, out=str(tmp_path / "out")))
    assert not (tmp_path / "out").exists()


def test_a_robot_that_runs_away_does_not_shrink_the_arena():
    recording = [Frame([Shape("robot", -x, 0, (0.1,)), Shape("goal", 3, 0, (0.3,))], 0.0, False) for x in range(50)]
    left, right = topdown.trajectories([recording]).axes[0].get_xlim()
    assert -2 < left < 0 and 3.3 < right < 5


def test_a_frame_has_x_to_the_right_y_up_and_the_robot_on_top():
    scene = [Shape("robot", 2, 2, (0.2,)), Shape("box", 2, 2, (0.5, 0.5)), Shape("pillar", 0, 2, (0.3,))]
    frame = rgb_array(scene, View(1, 1, 2), 100)
    assert frame.shape == (100, 100, 3) and frame.dtype == np.uint8
    places = {(25, 75): LOOKS["robot"][0], (34, 66): LOOKS["box"][0], (25, 25): LOOKS["pillar"][0], (75, 25): FLOOR}
    for place, colour in places.items():
        assert frame[place] == pytest.approx(255 * np.array(to_rgb(colour)))
