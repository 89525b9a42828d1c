"""Certify policies that Stable-Baselines3 trained, on the cart of corridor.py.

SB3 knows nothing of costs, so two agents are trained with a penalty in the reward: one bold and one timid. flipsafe
then measures the timid one, and mixes the two so that at most 20% of episodes skid on the ice.

pip install stable-baselines3 && cd examples && python sb3_policy.py
"""

import corridor  # noqa: F401 - registers Corridor-v0
import gymnasium
from stable_baselines3 import PPO

import flipsafe


class Penalised(gymnasium.Wrapper):
    def __init__(self, env, penalty):
        super().__init__(env)
        self.penalty = penalty

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward - self.penalty * info["cost"], terminated, truncated, info


def main(steps=30_000, episodes=None):
    bold_agent, timid_agent = (
        PPO("MlpPolicy", Penalised(gymnasium.make("Corridor-v0"), penalty), n_steps=min(steps, 1024), seed=0).learn(
            steps
        )
        for penalty in (0.0, 2.0)
    )

    # `predict` takes many observations at once, which is far quicker, and returns (actions, state).
    @flipsafe.batched
    def bold(obs):
        return bold_agent.predict(obs, deterministic=True)[0]

    @flipsafe.batched
    def timid(obs):
        return timid_agent.predict(obs, deterministic=True)[0]

    task = {"env": flipsafe.EnvConfig("corridor:Corridor-v0", backend="gym"), "risk": flipsafe.Chance(limit=0.2)}
    alone = flipsafe.evaluate(flipsafe.EvaluateConfig(checkpoint=timid, episodes=episodes, **task))
    mixed = flipsafe.flip(flipsafe.FlipConfig(candidates=[bold, timid], episodes=episodes, **task))
    return alone, mixed


if __name__ == "__main__":
    main()
