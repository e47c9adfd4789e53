"""Train one model on one task. The same command resumes."""

from absl import flags as absl_flags
from absl.flags import FlagValues

from lstm_research.cli import options
from lstm_research.config.resources import Watching


def define(flags: FlagValues) -> None:
    options.define_run_options(flags)
    absl_flags.DEFINE_integer(
        "seed", None, "Seed of the weights, the data order and the noise. Unset: 0.", flag_values=flags
    )
    absl_flags.DEFINE_string("workdir", None, "The folder for the run's files.", flag_values=flags)
    absl_flags.DEFINE_integer("devices", 1, "Devices to split each batch over.", lower_bound=1, flag_values=flags)
    options.define_options(flags, Watching)


def run(flags: FlagValues) -> None:
    config = options.config_from(flags, apart=list(Watching.model_fields))
    if flags.seed is not None:
        config["seed"] = flags.seed
    workdir = options.required(flags, "workdir")
    watching = Watching.parse({name: flags[name].value for name in Watching.model_fields if flags[name].present})

    from lstm_research.backends.cache import cache_programs
    from lstm_research.cli.progress import progress_bar, scores_line
    from lstm_research.training.api import train
    from lstm_research.training.loop import Controls

    cache_programs()
    with progress_bar("steps") as show:
        controls = Controls(
            checkpoint_seconds=watching.checkpoint_seconds,
            on_chunk=lambda member: show(
                member.step, member.run.budget, f"valid {scores_line(member.progress.history[-1].valid)}"
            ),
        )
        record = train(config, workdir, devices=flags.devices, tensorboard=watching.tensorboard, controls=controls)

    print(f"{record.status} after {record.steps:,} steps: {record.params:,} parameters, {record.backend} back end")
    if record.metric.solved_when:
        outcome = "not solved" if record.solved_at is None else f"solved at step {record.solved_at:,}"
        print(f"{outcome} ({record.metric.solved_when})")
    rows = {f"valid, step {record.best_step:,}": record.valid, "test": record.test, "trivial": record.trivial}
    print(options.aligned({name: scores_line(scores) for name, scores in (rows | record.baselines).items()}))
