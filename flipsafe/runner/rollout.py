"""The one loop in which a policy plays a task, for training and for evaluation."""

from collections.abc import Callable, Sequence

import numpy as np

from flipsafe.algos.common.batch import Batch, Metrics
from flipsafe.barrier.restarts import Restarts
from flipsafe.envs.base import Simulation, Step, VecEnv
from flipsafe.envs.catalog import require_costs
from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.risk.ledger import Ledger
from flipsafe.risk.measures import Risk
from flipsafe.state import Arrays, Stateful

NEVER = np.iinfo(np.int64).max

Watcher = Callable[[Decision, Step], None]


class Rollout(Stateful):
    """Plays on from one call of `collect` to the next."""

    restarts: Restarts | None = None

    @property
    def saved(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("obs", "context", "ledger", "cut_at", *(["restarts"] if self.restarts else []))

    def __init__(self, env: VecEnv, measures: Sequence[Risk], rng: np.random.Generator, sample: bool = True) -> None:
        self.env = env
        self.ledger = Ledger(measures, env.num_envs)
        self.cost_names = list(dict.fromkeys(m.part for m in self.ledger.measures.values() if m.part is not None))
        require_costs(env, self.ledger.limited)
        self.obs = env.reset().astype(np.float32)
        self.context = Context.begin(env.num_envs, env.action_space, rng, sample)
        self.cut_at = np.full(env.num_envs, NEVER)

    def stagger(self) -> None:
        """Cut the first episodes at evenly spread ages, so that each later batch sees every part of one."""
        if self.env.horizon:
            count = self.env.num_envs
            self.cut_at = np.arange(1, count + 1) * self.env.horizon // count

    def load_state_dict(self, arrays: Arrays) -> None:
        self.context.state = arrays.get("context.state", self.context.state)
        super().load_state_dict(arrays)

    def collect(self, policy: Policy, decisions: int, watch: Watcher | None = None) -> Batch:
        env, context, restarts = self.env, self.context, self.restarts
        if context.state.shape != (env.num_envs, policy.state_size):
            context.state = np.zeros((env.num_envs, policy.state_size), np.float32)
        # What each decision starts from, and what the last one led to.
        obs, age, spent, state = (
            self.buffer(first, decisions + 1) for first in (self.obs, context.age, context.spent, context.state)
        )
        shape = (decisions, env.num_envs)
        reward, steps = np.empty(shape), np.empty(shape, np.int64)
        cost, *named = np.empty((1 + len(self.cost_names), decisions, policy.repeat, env.num_envs))
        terminated, truncated, ended = np.empty((3, *shape), bool)
        made: list[Decision] = []
        clearance: list[np.ndarray] = []
        info: dict[str, list[np.ndarray]] = {}
        final_obs, final_state = [obs[0, :0]], [state[0, :0]]
        cutting = self.cut_at.min() < NEVER

        for t in range(decisions):
            decision = policy.decide(obs[t], context)
            if restarts:
                restarts.before_step(decision)
            step = env.step_into(obs[t + 1], decision.action, policy.repeat)
            made.append(decision)
            reward[t], cost[t], steps[t] = step.reward, step.cost.T, step.steps
            terminated[t], truncated[t] = step.terminated, step.truncated
            for name, part in zip(self.cost_names, named, strict=True):
                part[t] = step.costs[name].T if name in step.costs else 0  # a rare cost may not have shown yet
            for name, values in step.info.items():
                info.setdefault(name, []).append(values)
            if step.clearance is not None:
                clearance.append(step.clearance)
            context.held = decision.action
            context.age += step.steps
            context.spent += cost[t].sum(0)
            if decision.state is not None:
                context.state = decision.state

            over = np.logical_or(step.terminated, step.truncated, out=ended[t])
            if cutting and (cut := (context.age >= self.cut_at) & ~over).any():
                if isinstance(env, Simulation):
                    env.start_anew(cut.nonzero()[0], obs[t + 1])  # which observes only these
                else:
                    obs[t + 1] = env.reset(cut)
                over |= cut
            if restarts:
                restarts.after_step(decision, step, over, obs[t + 1])
            if len(ids := over.nonzero()[0]):
                final_obs.append(step.final_obs[ids])
                final_state.append(context.state[ids])
                context.restart(ids)
                self.cut_at[ids] = NEVER
            age[t + 1], spent[t + 1], state[t + 1] = context.age, context.spent, context.state
            if watch:
                watch(decision, step)
        self.obs = obs[-1]

        costs = dict(zip(self.cost_names, named, strict=True))
        entries = self.ledger.enter(reward, cost, steps, age[:-1], spent[:-1], ended, costs)
        episode_env, true_starts = ended.T.nonzero()[0], restarts.true_starts if restarts else env.num_envs
        whole = (terminated | truncated).T[ended.T] & (episode_env < true_starts)
        return Batch(
            obs=obs,
            age=age,
            spent=spent,
            state=state,
            final_obs=np.concatenate(final_obs, dtype=np.float32),
            final_state=np.concatenate(final_state),
            action=np.stack([decision.action for decision in made]),
            terminated=terminated,
            timed_out=truncated & ~terminated,
            ended=ended,
            columns=entries.by_decision,
            episodes={name: totals[whole] for name, totals in entries.by_episode.items()},
            episode_env=episode_env[whole],
            extras={name: np.stack([decision.extras[name] for decision in made]) for name in made[0].extras},
            info=_finite_means(info),
            clearance=np.stack(clearance) if clearance else None,
            true_starts=true_starts,
        )

    def buffer(self, first: np.ndarray, length: int) -> np.ndarray:
        buffer = np.empty((length, *first.shape), first.dtype)
        buffer[0] = first
        return buffer


def _finite_means(values: dict[str, list[np.ndarray]]) -> Metrics:
    joined = {name: np.concatenate(parts) for name, parts in values.items()}
    return {name: float(x[np.isfinite(x)].mean()) for name, x in joined.items() if np.isfinite(x).any()}
