import threading
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from policies import constant_policy
from toy_tasks import Gamble

from flipsafe.algos.common.constraint import RiskEstimate
from flipsafe.envs import catalog
from flipsafe.envs.base import Simulation
from flipsafe.errors import FlipsafeError
from flipsafe.policies.mixture import Mixture
from flipsafe.risk.measures import Chance, Cost, Discounted, Window, standard_measures
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.rollout import Rollout


class Clock(Simulation):
    """Shows its age, and costs 1 on each of the last two of its 10 steps."""

    horizon = 10
    observation_space, action_space = spaces.Box(0, 10, (1,)), spaces.Box(-1, 1, (1,))

    def restart(self, ids):
        pass

    def advance(self, ids, actions, out):
        out.cost[ids] = self.age[ids] >= 8

    def observe(self, ids):
        return self.age[ids, None] * 1.0


class CoinLength(Gamble):
    def reset(self, **options):
        start = super().reset(**options)
        self.length = self.np_random.choice([1, 30])
        return start


def play(policy, factory, episodes, risk=None, seed=0, **declared):
    arena = Evaluator(replace(catalog.resolve("toy", factory=factory), **declared), standard_measures(risk or Cost()))
    return arena.play(policy, episodes, np.random.SeedSequence(seed))


def test_cut_episodes_are_not_counted_and_end_in_their_own_observation():
    rollout = Rollout(Clock(5), [Cost()], np.random.default_rng(0))
    rollout.stagger()
    batch = rollout.collect(constant_policy(0, repeat=3), 12)
    assert set(batch.episodes["length"]) == {10} and set(batch.episodes["cost"]) == {2}
    assert (batch.ended & ~batch.timed_out).sum() == 4
    assert (batch.next_obs()[..., 0] == batch.obs[:-1, :, 0] + batch.columns["length"]).all()
    assert not batch.obs[1:][batch.ended].any()


@pytest.mark.parametrize(
    ("risk", "expected"),
    [(Cost(), 2), (Chance(budget=1), 1), (Discounted(discount=0.5), 0.5**9 + 0.5**10), (Window(horizon=3), 3 / 9)],
)
def test_the_training_estimate_is_right_with_rollouts_shorter_than_an_episode(risk, expected):
    env = Clock(10)
    rollout = Rollout(env, [risk], np.random.default_rng(0))
    rollout.stagger()
    estimate = RiskEstimate(risk, horizon=10)
    for _ in range(5):
        estimate.update(rollout.collect(constant_policy(0), 3))
    assert estimate.latest == pytest.approx(expected)


def test_short_episodes_get_no_extra_weight():
    lengths = [play(constant_policy(0), CoinLength, 33, seed=seed).columns["length"] for seed in range(20)]
    assert {len(own) for own in lengths} == {33}
    assert np.mean(np.array(lengths) == 1) == pytest.approx(0.5, abs=0.06)


def test_every_figure_has_its_known_value_in_its_interval():
    summary = play(
        constant_policy(0), lambda: Gamble(length=5, rate=0.2), 6000, max_episode_cost=5, variant={"horizon": 5}
    ).summary()
    window_3 = sum((1 if k == 0 else 0.9) * (1 - 0.9 ** min(3, 5 - k)) for k in range(5)) / 4.6
    for interval, expected in [
        (summary["cost"], 0.5),
        (summary["violation"], 1 - 0.9**5),
        (summary["discounted"], sum(0.1 * 0.995**i for i in range(1, 6))),
        (summary["window"]["3"], window_3),
    ]:
        assert interval["low"] < expected < interval["high"] < interval["low"] + 0.15 * expected


@pytest.mark.parametrize(("coin", "expected"), [("episode", 0.160), ("step", 0.222)])
def test_the_two_coins_have_their_known_risks(coin, expected):
    mixture = Mixture([constant_policy(1), constant_policy(-1)], [0.25, 0.75], coin)
    evaluation = play(mixture, lambda: Gamble(length=20, rate=0.05), 3000)
    assert evaluation.mean(Chance()) == pytest.approx(expected, abs=0.02)


def test_act_holds_actions_and_keeps_one_member_for_an_episode():
    inner = Mixture([constant_policy(0.5, repeat=2, log_std=-5), constant_policy(0, repeat=3, log_std=-5)], [0.5, 0.5])
    mixture = Mixture([constant_policy(-0.5, log_std=-5), inner], [0.2, 0.8])
    picks = []
    for seed in range(2000):
        mixture.reset(seed)
        actions = np.concatenate([mixture.act([0.0]) for _ in range(6)])
        assert np.ptp(actions) < 0.1
        picks.append(len(set(actions)))
    assert [picks.count(n) / 2000 for n in (6, 3, 2)] == pytest.approx([0.2, 0.4, 0.4], abs=0.04)


def test_act_tracks_the_budget_and_refuses_bad_observations():
    policy = constant_policy(0)
    policy.budget, policy.network.weights = 4, [np.float32([[0], [0.25], [0]])]
    policy.reset(0)
    costs = [9, 0, 1, 2]  # the first belongs to an earlier episode
    assert [policy.act([0.0], cost=cost)[0] for cost in costs] == pytest.approx([0.5, 0.5, 0.25, -0.25])
    for obs, message in [([0.0, 0.0], "1 values"), ([np.nan], "NaN")]:
        with pytest.raises(FlipsafeError, match=message):
            policy.act(obs)


def test_evaluation_depends_on_the_seed_and_not_on_threads():
    def returns(seed, threads):
        arena = Evaluator(catalog.resolve("Planning2D-v0"), [Cost()], threads)
        return arena.play(constant_policy([1, 1], 6, log_std=-1), 3000, np.random.SeedSequence(seed)).columns["return"]

    assert (returns(0, 1) == returns(0, 3)).all()
    assert len({*returns(0, 1), *returns(1, 1)}) == 6000


def test_official_lanes_do_not_wait_for_each_other_and_give_one_series_whatever_the_threads(monkeypatch):
    class Lottery(Clock):
        """Pays its action, so that an episode's return shows its noise."""

        def advance(self, ids, actions, out):
            out.reward[ids] = actions[ids, 0]
            if self.lane == 1 and self.age[0] == 9:
                ahead.set()
            assert self.lane == 1 or ahead.wait(20), "lane 1 must end an episode while lane 0 is in its first step"

    def make_env(task, count, seed, threads):
        env = Lottery(count)
        env.lane = seed.spawn_key[-2]
        return env

    monkeypatch.setattr(catalog, "make_env", make_env)
    task, ahead, returns = catalog.Task("SafetyAntRun0-v0", "official"), threading.Event(), []
    policy = constant_policy(0, log_std=-1)
    for threads, looks in ((2, [3, 21]), (1, [21]), (5, [1, 8, 21])):
        with Evaluator(task, [Cost()], threads).series(policy, np.random.SeedSequence(0)) as first:
            returns += [first(episodes).columns["return"].tolist() for episodes in looks]
    assert len(set(returns[-1])) == 21 and all(seen == returns[-1][: len(seen)] for seen in returns)
