"""A study: models × grid × search × seeds."""

import itertools
import math
from typing import Any, Literal

import pydantic

from lstm_research.config.files import overridden, rival, section
from lstm_research.config.schema import Schema, option
from lstm_research.errors import UsageError, suggestion

MAX_RUNS = 200_000
_SECTIONS = ("task", "model", "train")


def within(column: dict[str, Any], values: dict[str, Any]) -> bool:
    """Whether a column has all of these grid values."""
    return column | values == column


class Range(Schema):
    """Where one option is searched: exactly one of these. Draws for a whole-number option are rounded."""

    uniform: tuple[float, float] | None = None
    log_uniform: tuple[float, float] | None = None
    one_minus_log_uniform: tuple[float, float] | None = None
    choice: list[Any] | None = pydantic.Field(None, min_length=1)

    @property
    def kind(self) -> str:
        return next(name for name, value in self if value is not None)

    def check(self) -> None:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(f"give exactly one of {', '.join(type(self).model_fields)}")
        if self.choice is None:
            low, high = getattr(self, self.kind)
            if not low < high or ("log" in self.kind and low <= 0):
                raise ValueError("the bounds should rise, and be above zero on a log scale")
            if "log" in self.kind and not math.isfinite(high / low):
                raise ValueError("the bounds are too far apart")

    def at(self, quantile: float) -> Any:
        """The value at a point of [0, 1)."""
        if self.choice is not None:
            return self.choice[int(quantile * len(self.choice))]
        low, high = getattr(self, self.kind)
        if self.uniform:
            return low + quantile * (high - low)
        value = low * (high / low) ** quantile
        return value if self.log_uniform else 1 - value

    def quantile(self, value: Any) -> float:
        """The inverse of `at`; for a choice, the middle of its share."""
        if self.choice is not None:
            return (self.choice.index(value) + 0.5) / len(self.choice)
        low, high = getattr(self, self.kind)
        if self.uniform:
            return (value - low) / (high - low)
        return math.log((value if self.log_uniform else 1 - value) / low) / math.log(high / low)


class Search(Schema):
    section = "search"

    trials: int = option(8, "Trials for each model and column.", ge=1)
    space: dict[str, Range] = pydantic.Field(min_length=1, description="Dotted option -> its range.")
    sampler: Literal["random", "sobol"] = option("random", "Independent draws, or a quasi-random sequence.")
    protocol: Literal["best", "greff"] = option(
        "best", "Rerun the best trial on fresh seeds, or report the best tenth of the trials, as Greff did."
    )
    at: dict[str, Any] = option({}, "Grid values at which to tune; their other columns take the same choice.")

    def check(self) -> None:
        if self.at and self.protocol == "greff":
            raise UsageError("search.at carries one choice to other columns, which search.protocol=greff does not make")


class Published(Schema):
    """A figure from elsewhere, to show beside ours."""

    model: str
    value: float
    source: str
    column: dict[str, Any] = option({}, "The grid's values to which it belongs.")


class FewerSeeds(Schema):
    """A costly part of the table, which takes fewer seeds than the rest. With none, it is left out."""

    seeds: int = pydantic.Field(ge=0)
    column: dict[str, Any] = option({}, "The grid's values to which it applies.")
    model: str | None = option(None, "The row to which it applies. Unset: all.")


class Study(Schema):
    title: str = option("", "A heading for the report.")
    task: dict[str, Any] = option({}, "The task's options.")
    model: dict[str, Any] = option({}, "Options that all models share.")
    train: dict[str, Any] = option({}, "Training options that all models share.")
    models: dict[str, dict[str, Any]] = option({}, "The rows: label -> model options, and optionally `train`.")
    baseline: str | None = option(None, "The label that the others are compared with. Unset: the first.")
    params: int | None = option(None, "A parameter budget that every model's width is solved to meet.", ge=1)
    grid: dict[str, list[Any]] = option({}, "The columns: dotted option -> values.")
    search: Search | None = option(None, "Tuning, on validation only.")
    seeds: int = option(5, "Fresh seeds for each chosen setting.", ge=1)
    fewer_seeds: list[FewerSeeds] = option([], "Rows and columns that take only the first of those seeds, or none.")
    seed: int = option(0, "The first of those seeds, and the seed of the search.", ge=0, lt=2**29)
    published: list[Published] = option([], "Published figures to show beside ours.")

    @pydantic.field_validator("task", "model", "train", mode="before")
    @classmethod
    def _as_section(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        return section(value, info.field_name or "")

    @pydantic.field_validator("models", mode="before")
    @classmethod
    def _as_rows(cls, value: Any) -> Any:
        if isinstance(value, list) and all(isinstance(name, str) for name in value):
            if len(set(value)) < len(value):
                raise UsageError("models names a model twice; give each row its own label")
            value = dict(zip(value, value, strict=True))
        return (
            {label: section(row, f"models.{label}") for label, row in value.items()}
            if isinstance(value, dict)
            else value
        )

    @pydantic.field_validator("search", mode="before")
    @classmethod
    def _as_search(cls, value: Any) -> Any:
        return Search.parse(value) if isinstance(value, dict) else value

    @property
    def baseline_label(self) -> str:
        return self.baseline or next(iter(self.models))

    @property
    def reports_trials(self) -> bool:
        """Under Greff's protocol there are no final runs."""
        return self.search is not None and self.search.protocol == "greff"

    @property
    def columns(self) -> list[dict[str, Any]]:
        return [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]

    @property
    def size(self) -> int:
        """The number of runs, if none is left out and every column is tuned."""
        trials = self.search.trials if self.search else 0
        seeds = 0 if self.reports_trials else self.seeds
        return len(self.models) * math.prod(map(len, self.grid.values())) * (trials + seeds)

    def run_config(self, label: str) -> dict[str, Any]:
        """A row's `task`, `model` and `train`, before a column's or a trial's values are laid over them."""
        row = dict(self.models[label])
        own_train = section(row.pop("train", None), f"models.{label}.train")
        model = self.model | ({"params": self.params} if self.params else {})
        changes = {f"model.{name}": value for name, value in row.items()}
        changes |= {f"train.{name}": value for name, value in own_train.items()}
        return overridden({"task": self.task, "model": model, "train": self.train}, changes)

    def final_seeds(self, label: str, column: dict[str, Any]) -> range:
        limits = [
            part.seeds for part in self.fewer_seeds if part.model in (None, label) and within(column, part.column)
        ]
        return range(self.seed, self.seed + (0 if self.reports_trials else min([self.seeds, *limits])))

    def trials(self, label: str, column: dict[str, Any]) -> int:
        """The number of trials that a row has in a column's own search."""
        if not self.search or not within(column, self.search.at):
            return 0
        is_used = self.reports_trials or self.search.at or self.final_seeds(label, column)
        return self.search.trials if is_used else 0

    def tuned_at(self, column: dict[str, Any]) -> int:
        """The number of the column whose search chooses the setting for `column`."""
        tuned = column | (self.search.at if self.search else {})
        number = 0
        for name, values in self.grid.items():
            number = number * len(values) + values.index(tuned[name])
        return number

    def check(self) -> None:
        if not self.models:
            raise UsageError("a study needs `models`: a label and a model for each row")
        if self.fewer_seeds and self.reports_trials:
            raise UsageError("fewer_seeds limits the final runs, which search.protocol=greff does not have")
        for label in [self.baseline_label, *(part.model for part in self._parts)]:
            if label is not None and label not in self.models:
                raise UsageError(f"{label!r} is not a label in `models`; {suggestion(label, self.models)}")
        if self.size > MAX_RUNS:
            raise UsageError(f"the study has {self.size:,} runs, and the limit is {MAX_RUNS:,}")
        self._check_varied()

    @property
    def _parts(self) -> list[Published | FewerSeeds]:
        return [*self.published, *self.fewer_seeds]

    def _check_varied(self) -> None:
        searched = list(self.search.space) if self.search else []
        for name in [*self.grid, *searched]:
            head, _, rest = name.partition(".")
            if head not in _SECTIONS or not rest:
                raise UsageError(f"{name} cannot be varied; name an option such as train.lr, model.hidden or task.lag")
            for label, row in self.models.items():
                if rest in {"model": row, "train": section(row.get("train"), "train")}.get(head, {}):
                    raise UsageError(f"{name} is varied, and also fixed in models.{label}; keep one")
        for name, values in self.grid.items():
            if name in searched:
                raise UsageError(f"{name} is in both grid and search.space; keep one")
            if not values or any(values.index(value) < place for place, value in enumerate(values)):
                raise UsageError(f"grid: {name} needs a list of distinct values")
        chosen = [self.search.at if self.search else {}, *(part.column for part in self._parts)]
        for name, value in itertools.chain.from_iterable(column.items() for column in chosen):
            if value not in self.grid.get(name, ()):
                raise UsageError(f"{name}={value} is not in the grid")
        for name in [*self.grid, *searched]:
            if rival(name) in [*self.grid, *searched]:
                raise UsageError(f"{name} and {rival(name)} say the same thing, and both are varied; keep one")
        widths = "model.hidden" in [*self.grid, *searched] or any("hidden" in row for row in self.models.values())
        if self.params and (widths or "hidden" in self.model):
            raise UsageError("`params` sets every model's width; leave `hidden` unset")
