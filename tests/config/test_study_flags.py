import pytest

from lstm_research.config.study_flags import with_flags
from lstm_research.errors import UsageError

ROWS = {"A": {"name": "gru", "hidden": 8, "train": {"epochs": 2}}, "B": {"name": "gru", "params": 99}, "C": "gru"}


@pytest.mark.parametrize("study", [{"models": ROWS, "model": {"hidden": 4}}, {"models": ["gru"], "params": 700}])
@pytest.mark.parametrize(
    "flag, option, other",
    [
        ("model.params", "params", "hidden"),
        ("params", "params", "hidden"),
        ("model.hidden", "hidden", "params"),
        ("train.steps", "steps", "epochs"),
    ],
)
def test_a_flag_reaches_every_row(study, flag, option, other):
    changed = with_flags(study, {flag: 50})
    for label in changed.models:
        options = changed.run_config(label)["train" if option == "steps" else "model"]
        assert options[option] == 50 and options.get(other) is None


@pytest.mark.parametrize(
    "study, flags, message",
    [
        ({"grid": {"model.hidden": [4, 8]}}, {"model.params": 50}, "a column for each model.hidden"),
        ({"grid": {"model.params": [40, 80]}}, {"params": 50}, "a column for each"),
        ({"search": {"space": {"train.steps": {"choice": [1, 2]}}}}, {"train.epochs": 5}, "searches over train.steps"),
        ({}, {"params": 50, "model.hidden": 5}, "both set the width"),
        ({"grid": {"model.hidden": [4], "model.params": [40]}}, {}, "both are varied"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(study, flags, message):
    with pytest.raises(UsageError, match=message):
        with_flags({"models": ["gru"], **study}, flags)
