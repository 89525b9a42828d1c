"""`flipsafe flip`: from policies at many risk levels to a certified mixture of a few."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from flipsafe.barrier.calibration import thresholds_around, with_threshold
from flipsafe.conf.defaults import Factory, as_named, inherit, thread_count, tune
from flipsafe.conf.schema import FlipConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.launch.levels import plan_runs, train_levels
from flipsafe.launch.local import check_launcher
from flipsafe.policies.base import Policy
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.shielded import Shielded
from flipsafe.report import console
from flipsafe.report.publish import publish_flip
from flipsafe.risk.certificate import Certificate, Weights, certify_episode_coin, certify_step_coin, validate
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.findings import hint
from flipsafe.risk.measures import standard_measures
from flipsafe.risk.results import Candidate, FlipResult, PolicyResult
from flipsafe.risk.stopping import FIRST_LOOK, episodes_to_rank
from flipsafe.runner.assessment import RECORDED, has_shield, result_of, save_evaluation, watched
from flipsafe.runner.evaluator import Evaluator, Recorder
from flipsafe.runner.opening import fit_to, open_all, task_for
from flipsafe.runner.seeds import Stream, stream
from flipsafe.storage import run_files
from flipsafe.storage.checkpoint import POLICY, Checkpoint
from flipsafe.storage.files import replacing, write_json
from flipsafe.storage.folder import POLICY_RESULTS, as_begun, check_folder, claim, default_folder, old_default_folder
from flipsafe.storage.identity import Identity, identify
from flipsafe.storage.settings import stored_config, with_old_defaults
from flipsafe.storage.sources import Source

DEFAULT_LEVELS = 6
# A candidate at the limit would show this many violations. A shield's thresholds are many, and so get fewer each.
VIOLATIONS, THRESHOLD_VIOLATIONS = 30, 6
WORTH_A_TRIAL = 10 * FIRST_LOOK  # episodes
USUAL_MOST_EPISODES = 100_000  # behind one bound, unless a small limit needs more
# The default levels follow from the limit, so another limit gets a sweep of its own unless `out` says not.
UNNAMED = run_files.FREE | {"coin", "max_episodes", "launcher", "address", "functions"}
FREE = UNNAMED | {"risk.limit", "risk.limits", "candidates"}  # what may change on a finished sweep


@dataclass
class Entrant:
    source: Source
    policy: Policy
    level: float | None = None


def flip(config: FlipConfig | None = None, factory: Factory | None = None) -> FlipResult:
    """Train the levels, mix the best policies, certify and validate. See `FlipResult.certified` for the outcome."""
    config, task, identity, entrants = _prepare(config or FlipConfig(), factory)
    folder, risk = Path(str(config.out)), config.risk
    runs = plan_runs(config, task)
    repeats = {entrant.policy.repeat for entrant in entrants} | {level.env.action_repeat for level in runs}
    if config.coin == "step" and len(repeats) > 1:
        raise FlipsafeError(f"coin=step needs policies with one action repeat, but these have {repeats}.")

    with claim(folder, config, FREE, identity) as notes:
        for note in notes:
            console.say(note, "yellow")
        failures = train_levels(config, task, runs) if runs else {}
        if trained := [level for level in runs if level.out not in failures]:
            sources = open_all([level.out for level in trained], config.model)
            for level, source, stored in zip(trained, sources, fit_to(task, sources, config.env), strict=True):
                entrants.append(Entrant(source, stored.policy, level.risk.constraints()[0].limit))

        evaluator = Evaluator(task, standard_measures(risk), thread_count(config))
        picked = _pick(config, evaluator, entrants)
        candidates = [candidate for _, candidate in picked]

        def mixture(weights: Weights) -> Mixture:
            return Mixture([picked[index][0] for index in weights], list(weights.values()), config.coin)

        # A candidate may be a mixture whose own weights were fitted under this seed, and must not meet those episodes.
        own_key = zlib.crc32(b"".join(entrant.source.digest for entrant in entrants[: len(config.candidates)]))
        certificate = _weigh(config, evaluator, candidates, mixture, own_key)
        result = FlipResult(
            task.label, risk, config.coin, candidates, folder, certificate, None, failures, task.cost_meaning
        )
        checkpoint: Checkpoint | None = None
        if certificate:
            policy = mixture(certificate.weights)
            ranked = max(len(member.evaluation) for member, _ in result.members)
            result.validation = _validate(config, evaluator, policy, certificate, ranked)
            checkpoint = Checkpoint.of(policy, task, risk)
        _store(result, checkpoint)
    return result


def _prepare(config: FlipConfig, factory: Factory | None) -> tuple[FlipConfig, Task, Identity, list[Entrant]]:
    """Check everything and settle the open values. Writes nothing."""
    config.check()
    check_launcher(config)
    sources = open_all(config.candidates, config.model, config.functions)
    task = task_for([source.stored for source in sources if source.stored], config.env, factory)
    fitted = fit_to(task, sources, config.env, config.risk) if sources or config.risk.limits else []
    settings = {"kwargs": task.kwargs, "max_episode_cost": task.max_episode_cost, **task.variant}
    config = replace(
        config,
        env=replace(config.env, id=task.id, **settings),
        candidates=[source.name for source in sources],
        functions=[],
        levels=config.levels if config.levels is not None else 0 if sources else DEFAULT_LEVELS,
        level_range=config.level_range and [float(level) for level in config.level_range],
    )
    words = "flip", task.id, config.risk.name + "-".join(f"{single.limit:g}" for single in config.risk.constraints())
    out = config.out or old_default_folder(config, *words, free=UNNAMED)
    task = as_begun(task, config, out)
    config = replace(config, env=replace(config.env, backend=task.backend))
    identity = identify(config, task)
    folder = Path(out or default_folder(as_named(config, task), *words, free=UNNAMED, identity=identity)).expanduser()
    config = inherit(with_old_defaults(config, folder), stored_config(folder))
    config = replace(tune(config, task), out=str(folder))
    check_folder(folder, config, FREE, identity)
    if any(source.path and source.path.resolve() == (folder / POLICY).resolve() for source in sources):
        raise FlipsafeError(f"{config.out} cannot be both a candidate and the out folder.")
    return (
        config,
        task,
        identity,
        [Entrant(s, checkpoint.policy) for s, checkpoint in zip(sources, fitted, strict=True)],
    )


def _pick(config: FlipConfig, evaluator: Evaluator, entrants: list[Entrant]) -> list[tuple[Policy, Candidate]]:
    """Measure every entrant, and a shielded one at several thresholds. Shared layouts sharpen their differences."""
    risk, trial, seed = config.risk, stream(config.seed, Stream.TRIAL), stream(config.seed, Stream.SELECTION)
    share = 1.0  # of the usual number of episodes, which is too many where they are very long
    if not config.episodes:
        share = min(evaluator.budget.first / (FIRST_LOOK * evaluator.episode_length(entrants[0].policy, trial)), 1)

    def measure(policy: Policy, violations: int) -> Evaluation:
        episodes = episodes_to_rank(risk, violations)
        if not config.episodes and episodes >= WORTH_A_TRIAL:
            episodes = episodes_to_rank(risk, violations, own.play(policy, math.ceil(share * FIRST_LOOK), trial))
        return own.play(policy, math.ceil(config.episodes or share * episodes), seed)

    picked: list[tuple[Policy, Candidate]] = []
    with watched(evaluator, "Measuring candidates", int(config.episodes or share * FIRST_LOOK) * len(entrants)) as own:
        for entrant in entrants:
            name, policy, level = entrant.source.name, entrant.policy, entrant.level
            if not isinstance(policy, Shielded):
                picked.append((policy, Candidate(name, level, measure(policy, VIOLATIONS), has_shield(policy))))
                continue
            found = thresholds_around(policy, risk, partial(measure, violations=THRESHOLD_VIOLATIONS))
            picked += [(with_threshold(policy, t), Candidate(name, level, seen, True, t)) for t, seen in found.items()]
    return picked


def _weigh(
    config: FlipConfig,
    evaluator: Evaluator,
    candidates: list[Candidate],
    mixture: Callable[[Weights], Mixture],
    own_key: int,
) -> Certificate | None:
    evaluations = [candidate.evaluation for candidate in candidates]
    longest = max(evaluations, key=lambda seen: seen.columns["length"].mean())
    budget = evaluator.budget
    usual = min(USUAL_MOST_EPISODES, budget.most / longest.columns["length"].mean())
    most = max(config.max_episodes or max(usual, budget.episodes(longest, config.risk)), config.episodes or 0)
    if advice := hint(longest, config.risk):
        console.say(advice.strip(), "yellow")
    seeds = map(partial(stream, config.seed, Stream.WEIGHING, own_key), count())

    def measure(weights: Weights, episodes: int) -> Evaluation:
        with watched(evaluator, "Certifying") as own:
            return own.play(mixture(weights), episodes, next(seeds))

    certify = certify_episode_coin if config.coin == "episode" else certify_step_coin
    return certify(config.risk, evaluations, measure, int(most))


def _validate(
    config: FlipConfig, evaluator: Evaluator, policy: Policy, certificate: Certificate, picked: int
) -> PolicyResult:
    # Half as many as the proof took, unless most of those only made up for a distant cap.
    recorder, episodes = Recorder(RECORDED), max(picked, min(certificate.episodes // 2, 15 * max(picked, FIRST_LOOK)))
    with (
        watched(evaluator, "Validating") as own,
        own.series(policy, stream(config.seed, Stream.VALIDATION), recorder, episodes) as first,
    ):
        evaluation = validate(config.risk, certificate, first, episodes)
    return result_of(policy, config.risk, str(config.out), evaluator.task, evaluation, Path(str(config.out)), recorder)


def _store(result: FlipResult, checkpoint: Checkpoint | None) -> None:
    """An earlier mixture moves to earlier/. If there is a new one, the folder is never without a policy."""
    folder = result.out
    with replacing(folder, "mixture", [*POLICY_RESULTS, "flip.json"], leave=[POLICY] if checkpoint else []):
        if checkpoint and result.validation:
            checkpoint.save(folder / POLICY)
            save_evaluation(result.validation)
        write_json(folder / "flip.json", result.summary())
        publish_flip(result)
