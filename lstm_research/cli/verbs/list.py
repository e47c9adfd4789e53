"""Show the models, tasks, optimisers and shipped studies, or the options of one of them."""

from absl import flags as absl_flags
from absl.flags import FlagValues

from lstm_research.cli import options
from lstm_research.config.files import overridden, read_config, shipped_studies
from lstm_research.config.model import MODELS
from lstm_research.config.registry import Registry
from lstm_research.config.train import OPTIMIZERS
from lstm_research.tasks.task import TASKS, Task


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_string("model", None, "Show this model's options.", flag_values=flags)
    absl_flags.DEFINE_string("optimizer", None, "Show the training options under this optimiser.", flag_values=flags)
    options.define_named(flags, "task", TASKS)
    flags["task"].help = "Show this task's options, its trivial score and an example. Its --task.* flags apply."


def run(flags: FlagValues) -> None:
    given = overridden({}, options.given(flags)).get("task", {})
    # A task on a file is loaded only when flags ask for it, since that may mean a download.
    loads = given and (not TASKS.entry(flags.task).schema.reads_files or len(given) > 1)
    task = TASKS.parse(given) if loads else None
    if flags.model:
        _print_options(MODELS, flags.model)
    if flags.optimizer:
        _print_options(OPTIMIZERS, flags.optimizer)
    if flags.task:
        _print_options(TASKS, flags.task)
    if task is not None:
        _print_task(task)
    if not (flags.model or flags.task or flags.optimizer):
        for heading, registry in (("Models", MODELS), ("Tasks", TASKS), ("Optimisers", OPTIMIZERS)):
            summaries = {name: entry.summary for name, entry in registry.entries().items()}
            print(f"{heading}\n{options.aligned(summaries)}\n")
        titles = {name: read_config(str(path)).get("title", "") for name, path in shipped_studies().items()}
        print(f"Studies\n{options.aligned(titles)}")


def _print_options(registry: Registry, name: str) -> None:
    entry = registry.entry(name)
    rows = {
        f"--{entry.schema.section}.{option}": options.describe(field, entry.preset.get(option, field.default))
        for option, field in entry.schema.model_fields.items()
        if option not in ("name", "optimizer")
    }
    print(f"{name}: {entry.summary}\n{options.aligned(rows)}", flush=True)


def _print_task(task: Task) -> None:
    from lstm_research.cli.progress import scores_line
    from lstm_research.inspection import examples

    data = task.load()
    print(f"\nTrivial score: {scores_line(dict(data.trivial))}")
    if task.metric.solved_when:
        print(f"Solved when: {task.metric.solved_when}")
    example = examples.labels(task, data, examples.take(task, data, "valid", 0))
    print(f"\nAn example from validation\n{examples.as_text(example)}")
