"""From a study to its runs."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from lstm_research.config.files import overridden
from lstm_research.config.model import MODELS
from lstm_research.config.schema import Schema
from lstm_research.config.study import Study
from lstm_research.config.train import Train
from lstm_research.errors import UsageError
from lstm_research.records.fingerprint import Fingerprint
from lstm_research.records.run import EDITION, RunRecord
from lstm_research.records.selection import ranked_trials
from lstm_research.records.study import Slot, StudyRecords
from lstm_research.studies import sampling
from lstm_research.tasks.task import TASKS
from lstm_research.training import format1, identity, reuse
from lstm_research.training.program import Program
from lstm_research.training.run import load, prepare

_DATA_SETS_IN_MEMORY = 4


@dataclass(frozen=True)
class Job:
    """What an executor needs to train one run."""

    id: str
    config: dict[str, Any]
    keep_weights: bool
    program: int
    """Jobs with the same number share a compiled program and their data."""
    params: int
    budget: int
    edition: int
    fingerprint: Fingerprint
    plain_id: str
    """The digest of the run's identity. Its `id` is another if an outdated record has this one."""
    former_id: str
    """The digest of its identity in format 1."""


class Plan:
    """Checks every run's config as it is made, so that a mistake shows before any training."""

    def __init__(self, study: Study, stored: StudyRecords | None = None, selected: Study | None = None) -> None:
        """`stored` is what the folder holds. `selected` is the part of the study to train now; by default, all."""
        self.study = study
        self.selected = selected or study
        self.stored = stored
        self.edition = stored.edition if stored else EDITION
        self.jobs: dict[str, Job] = {}
        self.loader = functools.lru_cache(_DATA_SETS_IN_MEMORY)(load)
        self._columns = study.columns
        self._programs: dict[Any, int] = {}
        self._finals: dict[tuple[str, int, int | None], list[Slot]] = {}
        self._draws = sampling.draw_trials(study.search, study.seed, self.edition) if study.search else []
        self._unplanned: set[tuple[str, int]] = set()
        """The rows and columns whose runs cannot be prepared here. They keep the slots that the folder lists."""

        self.trials: list[Slot] = []
        self._example_finals: list[Slot] = []
        """One for each row and column, as if the first trial were chosen."""
        for column in range(len(self._columns)):
            for label in study.models:
                try:
                    self._plan_cell(label, column)
                except UsageError:
                    # A row that is not to be trained now may lack its plugin here, and a column its file.
                    if self._selects_cell(label, column):
                        raise
                    self._unplanned.add((label, column))
        if not self.size:
            raise UsageError("fewer_seeds leaves out every run of this study")

    def _plan_cell(self, label: str, column: int) -> None:
        trials = [
            self._slot(label, column, "search", trial, sampling.trial_seed(self.study.seed, trial))
            for trial in range(self.study.trials(label, self._columns[column]))
        ]
        if seeds := self.final_seeds(label, column):
            first_trial = 0 if self.study.search else None
            self._example_finals.append(self._slot(label, column, "final", first_trial, seeds[0]))
        # Only now, so that a row and column that fails leaves no trials behind.
        self.trials += trials

    def _selects_cell(self, label: str, column: int) -> bool:
        values = self._columns[column]
        return label in self.selected.models and all(values[name] in self.selected.grid[name] for name in values)

    def selects(self, slot: Slot) -> bool:
        """Whether the slot's run is to be trained now."""
        if not self._selects_cell(slot.model, slot.column):
            return False
        if slot.phase == "search":
            return (slot.trial or 0) < self.selected.trials(slot.model, self._columns[slot.column])
        return slot.seed in self.selected_seeds(slot)

    def selected_seeds(self, slot: Slot) -> range:
        """The final seeds to train now in a slot's row and column."""
        return self.selected.final_seeds(slot.model, self._columns[slot.column])

    def undecided(self, slots: Iterable[Slot]) -> list[Slot]:
        """An example of a final run for each selected row and column whose search has not chosen yet."""
        decided = {(slot.model, slot.column) for slot in slots if slot.phase == "final"}
        return [
            slot for slot in self._example_finals if self.selects(slot) and (slot.model, slot.column) not in decided
        ]

    @property
    def size(self) -> int:
        """The number of selected runs, finished or not."""
        finals = sum(len(self.selected_seeds(slot)) for slot in self._example_finals if self.selects(slot))
        return sum(map(self.selects, self.trials)) + finals

    def final_seeds(self, label: str, column: int) -> range:
        return self.study.final_seeds(label, self._columns[column])

    def slots(self, records: Mapping[str, RunRecord], started: Container[str] = ()) -> list[Slot]:
        """The trials, and the final runs of each row and column whose trials have all finished.

        A slot has the id of a record only if that record still stands. `started` are the ids that have a folder.
        """
        slots = [self._placed(slot, records, started) for slot in self.trials] + self._stored_slots()
        searches: dict[tuple[str, int], dict[int, RunRecord]] = defaultdict(dict)
        for slot in slots:
            if slot.phase == "search" and slot.id in records and slot.trial is not None:
                searches[slot.model, slot.column][slot.trial] = records[slot.id]
        for column, values in enumerate(self._columns):
            tuned_at = self.study.tuned_at(values)
            for label in self.study.models:
                trials = searches[label, tuned_at]
                if len(trials) == len(self._draws) and (label, column) not in self._unplanned:
                    finals = self._final_slots(label, column, ranked_trials(trials)[0] if trials else None)
                    slots += [self._placed(slot, records, started) for slot in finals]
        return slots

    def _placed(self, slot: Slot, records: Mapping[str, RunRecord], started: Container[str]) -> Slot:
        """The slot under the id that its run has in this folder."""
        job = self.jobs[slot.id]
        place = reuse.id_in_study((job.plain_id, job.former_id), job.config, job.fingerprint, records, started)
        if place == job.id:
            return slot
        self.jobs[place] = dataclasses.replace(job, id=place)
        return slot.model_copy(update={"id": place})

    def _stored_slots(self) -> list[Slot]:
        """The folder's slots in the unplanned rows and columns, with the columns numbered as in this study."""
        if not (self.stored and self._unplanned):
            return []
        old = self.stored.study.columns
        slots = []
        for slot in self.stored.slots:
            # An option that has only now become a column is not in the slot's values, so then the cell is unknown.
            number = self._columns.index(old[slot.column]) if old[slot.column] in self._columns else None
            if (slot.model, number) in self._unplanned:
                slots.append(slot.model_copy(update={"column": number}))
        return slots

    def _final_slots(self, label: str, column: int, trial: int | None) -> list[Slot]:
        if (label, column, trial) not in self._finals:
            slots = [self._slot(label, column, "final", trial, seed) for seed in self.final_seeds(label, column)]
            self._finals[label, column, trial] = slots
        return self._finals[label, column, trial]

    def _slot(self, label: str, column: int, phase: Literal["search", "final"], trial: int | None, seed: int) -> Slot:
        values = self._columns[column]
        try:
            config = overridden(self.study.run_config(label), values)
            if self.study.search and trial is not None:
                # A trial may also choose the task, the model or the optimiser whose options it sets.
                drawn = overridden(config, self._draws[trial])
                schemas: dict[str, type[Schema]] = {
                    "task": TASKS.entry(drawn["task"].get("name")).schema,
                    "model": MODELS.entry(drawn["model"].get("name")).schema,
                    "train": Train.entry_for(drawn["train"]).schema,
                }
                values = values | sampling.as_options(self._draws[trial], self.study.search, schemas)
            run = prepare(overridden(config, values) | {"seed": seed}, self.loader, self.edition)
        except UsageError as error:
            setting = "".join(f", {name}={value}" for name, value in values.items())
            raise UsageError(f"{error} (for {label}{setting})") from None
        self.jobs[run.id] = Job(
            run.id,
            run.config,
            keep_weights=phase == "final",
            program=self._programs.setdefault((Program.of(run), run.task), len(self._programs)),
            params=int(run.sizes["params"]),
            budget=run.budget,
            edition=self.edition,
            fingerprint=run.fingerprint,
            plain_id=run.id,
            former_id=identity.digest(format1.identity(run)),
        )
        return Slot(id=run.id, model=label, column=column, phase=phase, trial=trial, seed=seed, values=values)
