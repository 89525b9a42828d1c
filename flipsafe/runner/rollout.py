"""The one loop in which a policy plays a task, for training and for evaluation."""

from collections.abc import Callable, Sequence

import numpy as np

from flipsafe.algos.common.batch import Batch
from flipsafe.envs.base import Step, VecEnv
from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.risk.ledger import Ledger
from flipsafe.risk.measures import Risk
from flipsafe.state import Stateful

NEVER = np.iinfo(np.int64).max

Watcher = Callable[[Decision, Step], None]


class Rollout(Stateful):
    """Plays on from one call of `collect` to the next."""

    saved = ("obs", "context", "ledger", "cut_at")

    def __init__(self, env: VecEnv, measures: Sequence[Risk], rng: np.random.Generator, sample: bool = True) -> None:
        self.env = env
        self.obs = env.reset().astype(np.float32)
        self.context = Context.begin(env.num_envs, env.action_space, rng, sample)
        self.ledger = Ledger(measures, env.num_envs)
        self.cut_at = np.full(env.num_envs, NEVER)

    def stagger(self) -> None:
        """Cut the first episodes at evenly spread ages, so that each later batch sees every part of one."""
        if self.env.horizon:
            count = self.env.num_envs
            self.cut_at = np.arange(1, count + 1) * self.env.horizon // count

    def collect(self, policy: Policy, decisions: int, watch: Watcher | None = None) -> Batch:
        env, context = self.env, self.context
        shape = (decisions, env.num_envs)
        obs = np.empty((decisions + 1, *self.obs.shape), np.float32)
        age = np.empty((decisions + 1, env.num_envs), np.int64)
        spent = np.empty(age.shape)
        reward, steps = np.empty(shape), np.empty(shape, np.int64)
        cost = np.empty((decisions, policy.repeat, env.num_envs))
        terminated, truncated, ended = np.empty((3, *shape), bool)
        made: list[Decision] = []
        info: dict[str, list[float]] = {}
        final_obs = [obs[0, :0]]
        cutting = self.cut_at.min() < NEVER

        obs[0], age[0], spent[0] = self.obs, context.age, context.spent
        for t in range(decisions):
            decision = policy.decide(obs[t], context)
            step = env.step(decision.action, policy.repeat)
            made.append(decision)
            for name, values in step.info.items():
                info.setdefault(name, []).extend(values)
            obs[t + 1], reward[t], cost[t], steps[t] = step.obs, step.reward, step.cost.T, step.steps
            terminated[t], truncated[t] = step.terminated, step.truncated
            context.held = decision.action
            context.age += step.steps
            context.spent += cost[t].sum(0)
            over = np.logical_or(step.terminated, step.truncated, out=ended[t])
            if cutting and (cut := (context.age >= self.cut_at) & ~over).any():
                obs[t + 1] = env.reset(cut)
                over |= cut
            if len(ids := over.nonzero()[0]):
                final_obs.append(step.final_obs[ids])
                context.restart(ids)
                self.cut_at[ids] = NEVER
            age[t + 1], spent[t + 1] = context.age, context.spent
            if watch:
                watch(decision, step)
        self.obs = obs[-1]

        entries = self.ledger.enter(reward, cost, steps, age[:-1], spent[:-1], ended)
        whole = (terminated | truncated).T[ended.T]
        return Batch(
            obs=obs,
            age=age,
            spent=spent,
            final_obs=np.concatenate(final_obs, dtype=np.float32),
            terminated=terminated,
            timed_out=truncated & ~terminated,
            ended=ended,
            columns=entries.by_decision,
            episodes={name: totals[whole] for name, totals in entries.by_episode.items()},
            episode_env=ended.T.nonzero()[0][whole],
            extras={name: np.stack([decision.extras[name] for decision in made]) for name in made[0].extras},
            info={name: float(np.nanmean(values)) for name, values in info.items()},
        )
