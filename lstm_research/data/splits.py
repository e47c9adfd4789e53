"""Assigning sequences to the training, validation and test splits."""

import logging

import numpy as np
from jaxtyping import Int, Shaped
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lstm_research.data.readers.examples import Examples
from lstm_research.data.split_names import SPLITS, TEST, TRAIN, UNASSIGNED, VALID
from lstm_research.errors import UsageError

LEFT_OUT = -2


def assign_splits(
    examples: Examples, strata: Int[np.ndarray, " sequences"], *, valid_share: float, test_share: float, seed: int
) -> Int[np.ndarray, " sequences"]:
    """Keeps the splits that the file gives, and draws the others from its training split, stratum by stratum.

    Draws depend on positions and strata, not on inputs, so editing the inputs of a test sequence moves no other.
    """
    splits = np.full(len(strata), UNASSIGNED) if examples.splits is None else examples.splits.copy()
    splits[splits == UNASSIGNED] = TRAIN
    copies = _numbered(examples.inputs.fingerprints())
    _leave_out_repeats(splits, copies, examples.origin)

    shares = {split: share for split, share in ((TEST, test_share), (VALID, valid_share)) if split not in splits}
    pool = np.flatnonzero(splits == TRAIN)
    groups = np.arange(len(pool)) if examples.groups is None else _numbered(examples.groups[pool])
    if examples.groups is not None:
        _check_groups(examples, splits)
    if shares and len(pool):
        group_strata = np.zeros(groups.max() + 1, int)
        group_strata[groups] = strata[pool]
        if (group_strata[groups] != strata[pool]).any():
            group_strata[:] = 0  # groups that mix classes, such as speakers, are drawn as wholes
        drawn = _draw(group_strata, shares, seed)[groups]
        splits[pool] = drawn[_first_linked(groups, copies[pool])]

    for number, name in enumerate(SPLITS):
        if number not in splits:
            in_groups = "" if examples.groups is None else f" in {groups.max(initial=-1) + 1} groups"
            raise UsageError(
                f"{examples.origin}: nothing is left for the {name} split, with {len(np.unique(copies)):,} distinct "
                f"sequences{in_groups}; "
                "add data, or change task.valid_share and task.test_share"
            )
    return splits


def _numbered(values: Shaped[np.ndarray, " sequences"]) -> Int[np.ndarray, " sequences"]:
    return np.unique(values, return_inverse=True)[1]


def _leave_out_repeats(
    splits: Int[np.ndarray, " sequences"], copies: Int[np.ndarray, " sequences"], origin: str
) -> None:
    """Where the file's own splits share a sequence, the later split loses it, so that no test data shapes training."""
    earliest = np.full(len(splits), TEST)
    np.minimum.at(earliest, copies, splits)
    if (repeats := splits > earliest[copies]).any():
        splits[repeats] = LEFT_OUT
        message = "%s: %d held-out sequences repeat one from an earlier split, and are not scored"
        logging.getLogger(__name__).warning(message, origin, repeats.sum())


def _check_groups(examples: Examples, splits: Int[np.ndarray, " sequences"]) -> None:
    assert examples.groups is not None
    homes: dict[str, int] = {}
    for group, split in zip(examples.groups, splits, strict=True):
        if split != LEFT_OUT and homes.setdefault(group, split) != split:
            raise UsageError(
                f"{examples.origin} puts the group {group!r:.40} in both {SPLITS[homes[group]]} and {SPLITS[split]}; "
                "correct that, or leave task.group unset"
            )


def _draw(strata: Int[np.ndarray, " units"], shares: dict[int, float], seed: int) -> Int[np.ndarray, " units"]:
    """Each stratum gives every held-out split its share, and at least one unit while it keeps one to train on."""
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    splits = np.full(len(strata), TRAIN)
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        taken = 0
        for split, share in shares.items():
            count = min(max(1, round(share * len(members))), len(members) - taken - 1)
            splits[members[taken : taken + count]] = split
            taken += count
    return splits


def _first_linked(groups: Int[np.ndarray, " rows"], copies: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Finds, for each row, the first one that it is tied to through shared groups and equal inputs."""
    size = groups.max() + copies.max() + 2
    links = coo_array((np.ones(len(groups)), (groups, groups.max() + 1 + copies)), shape=(size, size))
    families = connected_components(links, directed=False)[1][groups]
    _, first, which = np.unique(families, return_index=True, return_inverse=True)
    return first[which]
