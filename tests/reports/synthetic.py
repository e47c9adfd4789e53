"""Studies whose records are made up, so that every right answer is known."""

import hashlib
import json

import numpy as np

from lstm_research.config.study import Study
from lstm_research.records.run import Evaluation, Metric, RunRecord, write_record
from lstm_research.records.selection import ranked_trials
from lstm_research.records.study import Slot, StudyRecords, run_folder, write_manifest
from lstm_research.reports.analysis.results import arrange

NLL = Metric(name="loss", label="NLL")
ACCURACY = Metric(name="accuracy", higher_is_better=True, solved_when="accuracy ≥ 0.99")
BUDGET, BATCH = 1000, 32
LR = {"train.lr": {"log_uniform": [1e-4, 1e-1]}}
AWKWARD = [
    "_a % & # $x^ ~ \\ {$",
    "[first] *b* `c` | d",
    '=SUM(A1) -- "q"',
    "<img src=x> &amp; [a](b)",
    "*Schäfer σ≥1 模型",
]


def record(run_id, score, metric=NLL, valid=None, points=6, **changes):
    """A run that reached its score early and stayed there."""
    valid = score if valid is None else valid

    def named(value):
        if metric.name == "loss":
            return {"loss": value}
        return {"loss": None if value is None else 1 - value, metric.name: value}

    trivial = 0.125 if metric.higher_is_better else 11.0
    history = [
        Evaluation(step=round(BUDGET * part), train_loss=None, valid=named(valid + (trivial - valid) * 1e-5**part))
        for part in np.linspace(0, 1, points).tolist()
        if valid is not None
    ]
    fields = {
        "id": run_id,
        "status": "completed",
        "config": config(),
        "params": 10_000,
        "steps": BUDGET,
        "budget": BUDGET,
        "best_step": BUDGET,
        "solved_at": None,
        "backend": "fused",
        "metric": metric,
        "valid": named(valid),
        "test": named(score),
        "trivial": named(trivial),
        "history": history,
        "timings": {"compile": 3.0, "train": 10.0, "evaluate": 1.0, "total": 14.0},
        "versions": {"lstm-research": "0.1.0", "jax": "0.10.2"},
        "revisions": {"task": 1, "model": 1, "trainer": 1},
        "device": "cpu (znver4)",
    }
    return RunRecord(**(fields | changes))


def config(task="jsb", **train):
    options = {"steps": BUDGET, "batch_size": BATCH, "optimizer": "adam", "lr": 0.003, "clip": 1.0, "patience": None}
    return {"task": {"name": task}, "model": {"name": "lstm", "hidden": 32, "layers": 1}, "train": options | train}


def solving(solved_at, score=None, **changes):
    """The outcome of a run on a solve-or-fail task."""
    score = (0.13 if solved_at is None else 0.995) if score is None else score
    return {"score": score, "metric": ACCURACY, "solved_at": solved_at, "config": config("copy"), **changes}


def build(outcome, models=("A", "B"), salt="", **options):
    """Runs a study on paper. `outcome(slot)` is a score, the arguments of `record`, or None for an unfinished run."""
    study = Study.parse({"task": {"name": "jsb"}, "models": {label: {"name": "lstm"} for label in models}} | options)
    slots, records = [], {}

    def run(**place):
        key = json.dumps([salt, study.task, place["model"], place["seed"], place["values"]], sort_keys=True)
        slot = Slot(id=hashlib.sha256(key.encode()).hexdigest()[:20], **place)
        slots.append(slot)
        if (found := outcome(slot)) is not None:
            records[slot.id] = record(slot.id, **(found if isinstance(found, dict) else {"score": float(found)}))
        return records.get(slot.id)

    space = study.search.space if study.search else {}
    draws = np.random.default_rng(study.seed).random((study.search.trials if study.search else 0, len(space))).tolist()
    settings = [{name: space[name].at(at) for name, at in zip(space, draw, strict=True)} for draw in draws]
    columns = study.columns
    for label in models:
        trials = {
            index: {
                number: run(model=label, column=index, phase="search", trial=number, seed=999, values=column | setting)
                for number, setting in enumerate(settings[: study.trials(label, column)])
            }
            for index, column in enumerate(columns)
            if study.tuned_at(column) == index
        }
        for index, column in enumerate(columns):
            search = trials[study.tuned_at(column)]
            if all(search.values()):
                best = ranked_trials(search)[0] if search else None
                values = column | (settings[best] if search else {})
                for seed in study.final_seeds(label, column):
                    run(model=label, column=index, phase="final", trial=best, seed=seed, values=values)
    return StudyRecords(study, slots, records)


def from_table(outcomes, **options):
    """A study with no search, from each model's outcomes by seed."""
    seeds = max(map(len, outcomes.values()))
    padded = {label: [*found, *[None] * seeds] for label, found in outcomes.items()}
    first = options.get("seed", 0)
    return build(lambda slot: padded[slot.model][slot.seed - first], list(outcomes), seeds=seeds, **options)


def results_of(*studies):
    return arrange({f"study{place}": study for place, study in enumerate(studies, 1)})


def save(folder, stored):
    folder.mkdir(parents=True, exist_ok=True)
    write_manifest(folder, stored)
    for run in stored.records.values():
        run_folder(folder, run.id).mkdir(parents=True, exist_ok=True)
        write_record(run_folder(folder, run.id), run)
    return folder


GREFF_SPACE = {
    "model.hidden": {"log_uniform": [20, 200]},
    "train.lr": {"log_uniform": [1e-6, 1e-2]},
    "train.momentum": {"one_minus_log_uniform": [0.01, 1]},
    "train.input_noise": {"uniform": [0, 1]},
}


def greff_like(models, trials, **options):
    """A search in which the learning rate matters most, then the width, and each model is worse than the one before."""
    random = np.random.default_rng(0)

    def outcome(slot):
        width, rate = slot.values["model.hidden"], np.log10(slot.values["train.lr"])
        valid = 8.4 + 0.02 * models.index(slot.model) ** 1.5 + 0.3 * (rate + 2.8) ** 2 * (60 / width) ** 0.3 + 8 / width
        valid += 0.2 * slot.values["train.input_noise"] + 0.03 * random.normal()
        timings = {"train": width * random.uniform(0.2, 0.5), "total": width}
        size = round(4 * width * (width + 89))
        return {
            "score": valid + 0.1 + 0.02 * random.normal(),
            "valid": valid,
            "params": size,
            "timings": timings,
            "points": 64,
        }

    return build(outcome, models, search={"trials": trials, "protocol": "greff", "space": GREFF_SPACE}, **options)
