"""Which sequences train, validate and test."""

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
    """Keeps the parts that the file gives, and draws the others from its training part, stratum by stratum.

    Draws depend on positions and strata, not on inputs, so editing the inputs of a test sequence moves no other.
    """
    parts = np.full(len(strata), UNASSIGNED) if examples.parts is None else examples.parts.copy()
    parts[parts == UNASSIGNED] = TRAIN
    copies = _numbered(examples.inputs.fingerprints())
    _leave_out_repeats(parts, copies, examples.origin)

    shares = {part: share for part, share in ((TEST, test_share), (VALID, valid_share)) if part not in parts}
    pool = np.flatnonzero(parts == TRAIN)
    groups = np.arange(len(pool)) if examples.groups is None else _numbered(examples.groups[pool])
    if examples.groups is not None:
        _check_groups(examples, parts)
    if shares and len(pool):
        group_strata = np.zeros(groups.max() + 1, int)
        group_strata[groups] = strata[pool]
        if (group_strata[groups] != strata[pool]).any():
            group_strata[:] = 0  # groups that mix classes, such as speakers, are drawn as wholes
        drawn = _draw(group_strata, shares, seed)[groups]
        parts[pool] = drawn[_first_linked(groups, copies[pool])]

    for number, name in enumerate(SPLITS):
        if number not in parts:
            raise UsageError(
                f"{examples.origin}: nothing is left for the {name} part, with {len(np.unique(copies)):,} distinct "
                f"sequences{f' in {groups.max(initial=-1) + 1} groups' * (examples.groups is not None)}; "
                "add data, or change task.valid_share and task.test_share"
            )
    return parts


def _numbered(values: Shaped[np.ndarray, " sequences"]) -> Int[np.ndarray, " sequences"]:
    return np.unique(values, return_inverse=True)[1]


def _leave_out_repeats(
    parts: Int[np.ndarray, " sequences"], copies: Int[np.ndarray, " sequences"], origin: str
) -> None:
    """Where the file's own parts share a sequence, the later part loses it, so that no test data shapes training."""
    earliest = np.full(len(parts), TEST)
    np.minimum.at(earliest, copies, parts)
    if (repeats := parts > earliest[copies]).any():
        parts[repeats] = LEFT_OUT
        message = "%s: %d held-out sequences repeat one from an earlier part, and are not scored"
        logging.getLogger(__name__).warning(message, origin, repeats.sum())


def _check_groups(examples: Examples, parts: Int[np.ndarray, " sequences"]) -> None:
    assert examples.groups is not None
    homes: dict[str, int] = {}
    for group, part in zip(examples.groups, parts, strict=True):
        if part != LEFT_OUT and homes.setdefault(group, part) != part:
            raise UsageError(
                f"{examples.origin} puts the group {group!r:.40} in both {SPLITS[homes[group]]} and {SPLITS[part]}; "
                "correct that, or leave task.group unset"
            )


def _draw(strata: Int[np.ndarray, " units"], shares: dict[int, float], seed: int) -> Int[np.ndarray, " units"]:
    """Each stratum gives every held-out part its share, and at least one unit while it keeps one to train on."""
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    parts = np.full(len(strata), TRAIN)
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        taken = 0
        for part, share in shares.items():
            count = min(max(1, round(share * len(members))), len(members) - taken - 1)
            parts[members[taken : taken + count]] = part
            taken += count
    return parts


def _first_linked(groups: Int[np.ndarray, " rows"], copies: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """For each row, the first one that it is tied to through shared groups and equal inputs."""
    size = groups.max() + copies.max() + 2
    links = coo_array((np.ones(len(groups)), (groups, groups.max() + 1 + copies)), shape=(size, size))
    families = connected_components(links, directed=False)[1][groups]
    _, first, which = np.unique(families, return_index=True, return_inverse=True)
    return first[which]
