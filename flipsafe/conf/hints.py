"""Short errors for what Hydra and OmegaConf refuse, each pointing to what the user probably meant."""

import re
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from difflib import get_close_matches

from hydra.errors import MissingConfigException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from flipsafe.conf.store import BASES, GROUPS, PACKAGED, options
from flipsafe.errors import FlipsafeError, unknown

KINDS = {"algo": "algorithm", "env": "task", "risk": "risk measure"}
# Our key, and the last parts of what Stable-Baselines3, CleanRL and OmniSafe call it.
OTHER_NAMES = {
    "algo": "algorithm alg agent",
    "env": "task env_id env_name environment",
    "steps": "total_steps total_timesteps timesteps num_timesteps max_steps",
    "rollout": "n_steps num_steps steps_per_epoch",
    "episodes": "n_eval_episodes eval_episodes num_episodes",
    "threads": "torch_threads parallel workers num_workers n_jobs",
    "checkpoints": "save_model_freq save_freq",
    "out": "log_dir logdir tensorboard_log output output_dir save_dir",
    "env.num_envs": "n_envs vector_env_nums",
    "env.horizon": "max_episode_steps max_ep_len",
    "env.action_repeat": "frame_skip frameskip",
    "risk.limit": "cost_limit cost_lim",
    "algo.discount": "gamma",
    "algo.cost_discount": "cost_gamma",
    "algo.trace": "gae_lambda lam lam_c lambda",
    "algo.passes": "epochs n_epochs update_epochs update_iters",
    "algo.minibatch": "batch_size minibatch_size",
    "algo.lr": "learning_rate actor_lr",
    "algo.clip": "clip_range clip_coef clip_ratio",
    "algo.entropy": "ent_coef entropy_coef",
    "algo.kl": "target_kl max_kl",
    "algo.hidden": "net_arch hidden_sizes",
    "algo.decay": "linear_lr_decay anneal_lr",
    "algo.damping": "cg_damping",
    "algo.solver_steps": "cg_iters",
    "algo.gain": "pid_kp",
    "algo.integral_gain": "pid_ki lambda_lr",
    "algo.derivative_gain": "pid_kd",
    "model.activation": "activation_fn",
}
OTHER_OPTIONS = {"algo": {"cppopid": "ppo_lag", "pposaute": "saute", "oncrpo": "crpo"}, "model": {"lstm": "gru"}}


def explain(error: Exception, schema: type) -> FlipsafeError:
    """A short version of an error that Hydra or OmegaConf raised over the user's input."""
    if isinstance(error, MissingConfigException):
        path = str(error.missing_cfg_file)
        if plugin := re.search("hydra/(launcher|sweeper)/(joblib|submitit|optuna)", path):
            return FlipsafeError(f"This {plugin[1]} needs its plugin: pip install hydra-{plugin[2]}-{plugin[1]}.")
        group, _, name = path.rpartition("/")
        if error.options:
            return unknown_option(group, name, error.options)
        near = get_close_matches(path, [file.stem for file in PACKAGED.glob("*.yaml")], n=1, cutoff=0.75)
        hint = f"The nearest packaged one is '{near[0]}'." if near else "--config-dir names the folder that holds it."
        return FlipsafeError(f"There is no config file {path}.yaml. {hint}")
    cause: BaseException | None = error
    while cause and not isinstance(cause, OmegaConfBaseException):
        cause = cause.__cause__ or cause.__context__
    if stray := re.search(r"Could not override '(.+?)'", str(error)):
        return unknown_key(stray[1], schema)
    if isinstance(cause, ConfigAttributeError | ConfigKeyError):
        return unknown_key(str(cause.full_key), schema)
    if isinstance(cause, MissingMandatoryValue):
        return FlipsafeError(f"Give {cause.full_key}= on the command line.")
    if isinstance(cause, OmegaConfBaseException):
        return FlipsafeError(f"Bad value for {cause.full_key}: {str(cause).splitlines()[0].rstrip('.')}.")
    if several := re.match(r"Ambiguous value for argument '(.+)'", str(error)):
        return FlipsafeError(
            f"{several[1]} has a comma. Add -m to sweep over values, put a list in [brackets], "
            "and write numbers as 0.5 or 1_000_000."
        )
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and "http" not in line]
    return FlipsafeError(" ".join(lines[:4]))


def unknown_option(group: str, name: str, choices: Sequence[str] = ()) -> FlipsafeError:
    kind = KINDS.get(group, group)
    if ours := OTHER_OPTIONS.get(group, {}).get(name.lower()):
        return FlipsafeError(f"Unknown {kind} '{name}'. The nearest is '{ours}'.")
    error = unknown(kind, name, choices or options(group), listed=24)
    if group == "env":
        return FlipsafeError(f"{error} For a Gymnasium environment, use env=gym env.id={name}.")
    module, _, own = name.removesuffix(".py").rpartition(".")
    form = f"{module}:{own}" if module else "my_module:MyClass"
    return FlipsafeError(f"{error} Name your own as {group}={form}.") if group in BASES else error


def unknown_key(key: str, schema: type, siblings: Sequence[str] = ()) -> FlipsafeError:
    """`siblings` are the keys of the chosen option, which may be the user's own class."""
    owners: dict[str, list[str]] = {name: [] for name in siblings}
    for field in fields(schema):
        owners[field.name] = []
        kinds = GROUPS.get(field.name) or ({"": field.type} if is_dataclass(field.type) else {})
        for option, kind in kinds.items():
            for own in fields(kind):
                owners.setdefault(f"{field.name}.{own.name}", []).append(f"{field.name}={option}")
    if owners.get(key):
        return FlipsafeError(f"The key '{key}' goes only with {' or '.join(owners[key])}.")
    if key.partition(".")[0] == "shield" and "threshold" in owners:
        return FlipsafeError("A saved policy has its own shield. Change it with threshold=off, =calibrate or a number.")
    leaf = key.rpartition(".")[2]
    meant = [name for name in owners if leaf in OTHER_NAMES.get(name, "").split()]
    meant = meant or [name for name in owners if name.rpartition(".")[2] == leaf and name != key]
    if meant:
        return FlipsafeError(f"Unknown key '{key}'. Use {' or '.join(map(repr, meant))}.")
    return unknown("key", key, [name for name in owners if name != key], listed=0)
