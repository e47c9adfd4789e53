"""Sequences in NumPy's `.npz`."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped

from lstm_research.data.readers import examples
from lstm_research.data.readers.examples import Examples, Ragged, label_names
from lstm_research.data.readers.options import SequenceOptions
from lstm_research.data.split_names import SPLIT_NAMES, SPLITS, UNASSIGNED
from lstm_research.errors import UsageError

MAX_BYTES = 4_000_000_000
"""The limit on the unpacked size."""
_INPUT_NAMES = ("x", "features", "inputs", "sequences", "data")
_LABEL_NAMES = ("y", "labels", "label", "targets", "transcripts")
_SPLIT_PATTERN = "|".join(SPLIT_NAMES)


def read_npz(path: Path, options: SequenceOptions, labelled: bool) -> Examples:
    """Reads arrays such as `x`, `y` and `lengths`, or a set of them for each split: `x_train`, ..., `test_x`, ..."""
    by_split: dict[int, dict[str, Any]] = {}
    for name, array in _arrays(path).items():
        affix = re.search(rf"^({_SPLIT_PATTERN})_|_({_SPLIT_PATTERN})$", name)
        split = SPLIT_NAMES[affix[0].strip("_")] if affix else UNASSIGNED
        by_split.setdefault(split, {})[name.replace(affix[0], "", 1) if affix else name] = array
    whole = by_split.pop(UNASSIGNED, {})
    input_names = {options.inputs.lower()} if options.inputs else set(_INPUT_NAMES)
    if not any(input_names & set(arrays) for arrays in by_split.values()):
        if by_split:
            raise UsageError(
                f"{path} has arrays named for a split, but no inputs such as x_train; for one x, save `split`"
            )
        return from_arrays(whole, str(path), options, labelled)
    splits = sorted(by_split)
    names = {split: f"{path} ({SPLITS[split]})" for split in splits}
    return examples.joined([from_arrays(by_split[split], names[split], options, labelled) for split in splits], splits)


def _arrays(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_BYTES:
            with np.load(path, allow_pickle=False) as file:
                return {name.lower(): np.asarray(file[name]) for name in file}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise UsageError(
                f"{path} holds Python objects, and loading those could run code; save plain arrays: sequences padded "
                "or end to end with `lengths` beside them, and labels as numbers or with dtype=str"
            ) from None
        raise UsageError(f"{path} is not a readable .npz file: {error}") from None
    raise UsageError(f"{path} unpacks to {size:,} bytes, and the limit is {MAX_BYTES:,}")


def from_arrays(arrays: Mapping[str, Any], origin: str, options: SequenceOptions, labelled: bool) -> Examples:
    def named(given: str | None, usual: tuple[str, ...], flag: str) -> Any:
        found = [name for name in ([given.lower()] if given else usual) if name in arrays]
        if len(found) != 1:
            raise UsageError(
                f"{origin} should hold one array named {given or ' or '.join(usual)}, and holds "
                f"{', '.join(arrays) or 'none':.200}; name it with --task.{flag}"
            )
        return arrays[found[0]]

    def one_each(name: str, flag: str) -> Any:
        if (array := named(name, (), flag)).shape != (len(inputs),):
            raise UsageError(f"{origin}: {name} has the shape {array.shape}, and should have one entry per sequence")
        return label_names(array)

    inputs = _inputs(x := named(options.inputs, _INPUT_NAMES, "inputs"), arrays.get("lengths"), origin)
    if not labelled:
        return Examples(origin, inputs, None)
    y = named(options.label, _LABEL_NAMES, "label")
    if y.dtype.kind not in "iubSUf" or y.ndim == 0:
        raise UsageError(f"{origin}: the labels should be an array of whole numbers or strings, not {y.dtype}")
    labels = (
        _transcripts(y, arrays.get("label_lengths"), len(inputs), origin, options)
        if options.transcribes
        else _classes(y, x, inputs, origin)
    )
    if (
        labels.values.dtype.kind == "f"
        and not (np.isfinite(labels.values) & (labels.values == labels.values.round())).all()
    ):
        raise UsageError(f"{origin}: the labels should be classes, and some are not whole numbers")
    split = options.split or ("split" if "split" in arrays else None)
    return Examples(
        origin,
        inputs,
        Ragged(label_names(labels.values), labels.lengths),
        splits=examples.split_numbers(one_each(split, "split"), f"{origin}: {split}") if split else None,
        groups=one_each(options.group, "group") if options.group else None,
    )


def _lengths(lengths: Shaped[np.ndarray, "..."], name: str, origin: str) -> Int[np.ndarray, " sequences"]:
    if (
        lengths.ndim != 1
        or lengths.dtype.kind not in "iuf"
        or not ((lengths >= 0) & (lengths < 2**31) & (lengths == lengths.round())).all()
    ):
        raise UsageError(f"{origin}: {name} should hold one whole number per sequence")
    return lengths.astype(np.int32)


def _inputs(x: Shaped[np.ndarray, "..."], lengths: Any, origin: str) -> Ragged:
    if x.dtype.kind not in "fiub" or x.ndim not in (2, 3) or not x.size:
        raise UsageError(
            f"{origin}: the inputs should be numbers of the shape (sequences, time, features), not {x.dtype} {x.shape}"
        )
    lengths = None if lengths is None else _lengths(lengths, "lengths", origin)
    end_to_end = lengths is not None and x.ndim == 2 and lengths.sum() == len(x)
    if x.ndim == 2 and x.dtype.kind in "iu" and not end_to_end:
        raise UsageError(
            f"{origin}: one whole number per step may be a measurement or a symbol; save measurements as floats, and "
            "symbols as words in a table"
        )
    # Until they are scaled, values with a large offset or in tiny units need every digit that the file has.
    x = x.astype(np.float32 if np.can_cast(x.dtype, np.float32) else np.float64, copy=False)
    if end_to_end:
        return Ragged(x, lengths)
    x = x.reshape(*x.shape[:2], -1)
    if lengths is None:
        return examples.without_padding(x)
    if len(lengths) != len(x) or lengths.max() > x.shape[1]:
        raise UsageError(
            f"{origin}: {len(lengths):,} lengths of up to {lengths.max(initial=0):,} fit inputs of the shape {x.shape} "
            "neither padded nor end to end"
        )
    return Ragged.unpadded(x, lengths)


def _classes(y: Shaped[np.ndarray, "..."], x: Shaped[np.ndarray, "..."], inputs: Ragged, origin: str) -> Ragged:
    if y.shape in ((len(inputs),), (len(inputs), 1)):
        return Ragged(y.ravel(), np.ones(len(inputs), np.int32))
    if y.shape == (len(inputs.values),):
        return Ragged(y, inputs.lengths)
    one_hot = y.ndim == 2 and y.dtype.kind in "fiub" and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()
    if y.shape == (len(inputs), x.shape[1]) and len(x) == len(inputs) and not one_hot:
        return Ragged.unpadded(y, inputs.lengths)
    remedy = (
        "they look one-hot: save y.argmax(1), or else y.ravel() for a label per step"
        if one_hot
        else "save one per sequence or one per step"
    )
    raise UsageError(f"{origin}: labels of the shape {y.shape} do not fit {len(inputs):,} sequences; {remedy}")


def _transcripts(
    y: Shaped[np.ndarray, "..."], lengths: Any, count: int, origin: str, options: SequenceOptions
) -> Ragged:
    if lengths is None:
        if y.shape == (count,) and y.dtype.kind in "SU":
            return Ragged.of([examples.tokens(examples.as_text(text), options.unit, keep_form=True) for text in y])
        raise UsageError(f"{origin} should hold one string per sequence, or labels with `label_lengths` beside them")
    lengths = _lengths(lengths, "label_lengths", origin)
    if len(lengths) == count and y.shape == (lengths.sum(),):
        return Ragged(y, lengths)
    if len(lengths) == len(y) == count and y.ndim == 2 and lengths.max() <= y.shape[1]:
        return Ragged.unpadded(y, lengths)
    raise UsageError(f"{origin}: label_lengths fit neither {count:,} sequences nor labels of the shape {y.shape}")
