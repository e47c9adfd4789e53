import collections
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import example, given
from hypothesis import strategies as st

from lstm_research.config.files import read_config, shipped_studies
from lstm_research.config.study import Search, Study
from lstm_research.errors import UsageError
from lstm_research.studies.plan import Plan
from lstm_research.studies.sampling import draw_trials
from tests.tiny import STUDY, changed

GREFF = Study.parse(read_config("greff_jsb"))


def plan(**changes):
    return Plan(Study.parse(changed(STUDY, **changes)))


@pytest.mark.parametrize("sampler", ["random", "sobol"])
def test_a_trial_follows_from_the_seed_and_its_number(sampler):
    search = GREFF.search.replace(sampler=sampler)
    reordered = Search(space=dict(reversed(search.space.items())), trials=30, sampler=sampler)
    assert draw_trials(reordered, 0) == draw_trials(search, 0)[:30] != draw_trials(reordered, 1)


@pytest.mark.parametrize("sampler", ["random", "sobol"])
def test_draws_follow_greffs_distributions(sampler):
    draws = draw_trials(GREFF.search.replace(trials=2000, sampler=sampler), 0)
    columns = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
    for values, distribution in [
        (columns["model.hidden"], scipy.stats.loguniform(20, 200)),
        (columns["train.lr"], scipy.stats.loguniform(1e-6, 1e-2)),
        (1 - columns["train.momentum"], scipy.stats.loguniform(0.01, 1)),
        (columns["train.input_noise"], scipy.stats.uniform(0, 1)),
    ]:
        assert scipy.stats.kstest(values, distribution.cdf).pvalue > 0.01
    assert np.abs(scipy.stats.spearmanr(np.stack(list(columns.values()), 1)).statistic - np.eye(4)).max() < 0.08


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.sampled_from(["random", "sobol"]), st.integers(0, 99))
@example([4], "random", 0)
@example([2, 2], "random", 1)
def test_listed_values_are_covered_before_any_repeats(sizes, sampler, seed):
    lists = {f"train.option{place}": {"choice": list(range(size))} for place, size in enumerate(sizes)}
    count = math.prod(sizes)
    search = Search.parse({"space": lists, "trials": 2 * count, "sampler": sampler})
    draws = [tuple(draw.values()) for draw in draw_trials(search, seed)]
    assert len(set(draws[:count])) == len(set(draws[count:])) == count
    assert all({draw[place] for draw in draws[:size]} == set(range(size)) for place, size in enumerate(sizes))
    assert draw_trials(search.replace(trials=count), seed) == draw_trials(search, seed)[:count]

    mixed = Search.parse({"space": lists | {"train.lr": {"uniform": [0, 1]}}, "trials": 60, "sampler": sampler})
    for name, size in zip(lists, sizes, strict=True):
        rounds = np.reshape([draw[name] for draw in draw_trials(mixed, seed)], (-1, size))
        assert (np.sort(rounds) == np.arange(size)).all()


@pytest.mark.parametrize("name", [name for name in shipped_studies() if "search" in read_config(name)])
def test_shipped_studies_draw_what_they_published(name):
    study = Study.parse(read_config(name))
    assert draw_trials(study.search, study.seed) == draw_trials(study.search, study.seed, edition=1)


def test_every_model_gets_the_same_draws_and_seeds_and_finals_get_fresh_ones():
    planned = plan(
        search__space={"train.lr": {"log_uniform": [1e-3, 1]}, "train.batch_size": {"uniform": [2, 9]}}, train={}
    )
    narrow, wide = ([(s.values, s.seed) for s in planned.trials if s.model == label] for label in STUDY["models"])
    assert narrow == wide and len({seed for _, seed in narrow}) == 3
    assert all(isinstance(values["train.batch_size"], int) for values, _ in narrow)
    assert not {seed for _, seed in narrow} & set(planned.final_seeds("Narrow", 0))


def test_only_the_row_that_asks_has_a_smaller_budget():
    models = {"Slow": {"name": "gru", "train": {"steps": 5}}, "Fast": "rnn"}
    planned = plan(models=models, search=None, grid={"task.lag": [4, 6]})
    slots = planned.slots({})
    assert {(slot.model, planned.jobs[slot.id].budget) for slot in slots} == {("Slow", 5), ("Fast", 20)}
    assert len({slot.id for slot in slots}) == planned.size == 2 * 2 * 2


def test_costly_parts_take_the_first_seeds_and_a_part_left_out_is_not_even_tuned():
    fewer = [{"seeds": 2, "column": {"task.lag": 6}}, {"seeds": 0, "column": {"task.lag": 6}, "model": "Wide"}]
    options = {"grid": {"task.lag": [4, 6]}, "seeds": 3, "seed": 7, "fewer_seeds": fewer}
    seeds = collections.defaultdict(list)
    for slot in plan(search=None, **options).slots({}):
        seeds[slot.model, slot.column].append(slot.seed)
    assert seeds == {("Narrow", 0): [7, 8, 9], ("Wide", 0): [7, 8, 9], ("Narrow", 1): [7, 8]}

    tuned = plan(**options)
    assert {(slot.model, slot.column) for slot in tuned.trials} == set(seeds)
    assert tuned.size == 3 * 3 + 8
    assert plan(search__at={"task.lag": 6}, **options).size == 2 * 3 + 8


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"search__space": {"train.lrr": {"uniform": [0.1, 1]}}}, r"train.lrr is not an option; did you mean lr\?"),
        ({"search__space": {"train.lr": {"log_uniform": [0, 1]}}}, "above zero"),
        ({"search__space": {"train.lr": {"loguniform": [0.1, 1]}}}, "loguniform is not an option"),
        ({"search__space": {"model.hidden": {"uniform": [2, 9]}}}, "also fixed in models.Narrow"),
        ({"grid": {"task.lag": [4, -1]}}, r"task.lag=-1: should be greater than or equal to 2 \(for Narrow"),
        ({"grid": {"task.lag": [4, 4.0]}}, "distinct"),
        ({"grid": {"lag": [4]}}, "lag cannot be varied"),
        ({"model": {"peepholes": True}}, "model.peepholes is not an option of gru"),
        ({"baseline": "narrow"}, r"did you mean Narrow\?"),
        ({"seed_count": 3}, "seed_count is not an option"),
        ({"fewer_seeds": [{"seeds": 1, "model": "wide"}]}, r"did you mean Wide\?"),
        ({"fewer_seeds": [{"seeds": 1, "column": {"task.lag": 9}}]}, "task.lag=9 is not in the grid"),
        ({"fewer_seeds": [{"seeds": 0}]}, "leaves out every run"),
        ({"fewer_seeds": [{"seeds": 1}], "search__protocol": "greff"}, "greff does not have"),
        ({"params": 500}, "leave `hidden` unset"),
        ({"seeds": 10**9}, "2,000,000,006 runs, and the limit is 200,000"),
        ({"train__batch_size": 60_000, "task__lag": 100_000}, r"needs at least [\d,.]+ GB"),
    ],
)
def test_mistakes_are_named_before_any_training(changes, message):
    with pytest.raises(UsageError, match=message):
        plan(**changes)


@pytest.mark.parametrize("name", shipped_studies())
def test_shipped_studies_say_what_they_ask_and_cost(name):
    assert Study.parse(read_config(name)).title
    opening = shipped_studies()[name].read_text().partition("\ntitle")[0]
    assert all(word in opening for word in ("Question", "Command", "Cost"))
