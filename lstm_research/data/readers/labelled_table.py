"""A table with a label column, beside a column of texts or of WAV files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Shaped

from lstm_research.data.readers import audio
from lstm_research.data.readers.examples import Examples, Ragged, label_names, split_numbers, tokens
from lstm_research.data.readers.numbers import MISSING, is_number
from lstm_research.data.readers.options import SequenceOptions
from lstm_research.data.readers.table import TableFile, folded, open_table
from lstm_research.errors import UsageError

_INPUT_NAMES = ("text", "sentence", "review", "sequence", "file", "path", "audio", "wav")
_LABEL_NAMES = ("label", "class", "target", "sentiment", "category", "transcript")


def read_labelled_table(path: Path, options: SequenceOptions, labelled: bool) -> Examples:
    wanted = [options.inputs, options.label, options.split, options.group] if labelled else [options.inputs]
    with open_table(path, options, list(filter(None, wanted))) as table:
        split = options.split or ("split" if table.find("split") else None)
        roles = {flag: name for flag, name in (("split", split), ("group", options.group)) if name and labelled}
        others = {flag: table.column(name, flag) for flag, name in roles.items()}
        source, label = _columns(table, options, labelled, list(others.values()))

        cells = table.filled_texts(source)
        recordings = []
        sample_rate = None
        if options.transcribes or all(map(audio.is_recording, table.sample(source))):
            recordings = [path.parent / Path(cell).expanduser() for cell in cells]
            inputs, sample_rate = audio.read_recordings(recordings, lambda row: table.place(row, source))
        else:
            _check_quotes(table, source, cells, options)
            inputs = Ragged.of([tokens(cell, options.unit) for cell in cells])

        labels = None
        if label is not None and options.transcribes:
            labels = Ragged.of([tokens(cell, options.unit, keep_form=True) for cell in table.filled_texts(label)])
        elif label is not None:
            labels = Ragged(_classes(table, label), np.ones(len(table), np.int32))
        named = {flag: label_names(table.filled_texts(column)) for flag, column in others.items()}
    splits = split_numbers(named["split"], f"{path}: the column {split!r}") if "split" in named else None
    return Examples(str(path), inputs, labels, splits, named.get("group"), tuple(recordings), sample_rate, cells)


def from_texts(texts: Sequence[str], origin: str, options: SequenceOptions) -> Examples:
    inputs = Ragged.of([tokens(text, options.unit) for text in texts])
    return Examples(origin, inputs, None, cells=np.array(texts, object))


def _columns(table: TableFile, options: SequenceOptions, labelled: bool, others: list[int]) -> tuple[int, int | None]:
    """Finds the columns of the inputs and of the labels: as named, by a usual name, or as the only one left."""
    free = [column for column in range(len(table.names)) if column not in others and table.sample(column, 1)]
    if not labelled and len(free) == 1 and not table.has_header:
        return free[0], None
    _check_header(table, options)

    def chosen(name: str | None, flag: str, usual: tuple[str, ...], taken: int | None) -> int | None:
        if name:
            return table.column(name, flag)
        found = [column for column in free if column != taken and folded(table.names[column]) in usual]
        return found[0] if len(found) == 1 else None

    source = chosen(options.inputs, "inputs", _INPUT_NAMES, None)
    usual_labels = (*_LABEL_NAMES, "text") if options.transcribes else _LABEL_NAMES
    label = chosen(options.label if labelled else None, "label", usual_labels, source)
    left = [column for column in free if column not in (source, label)]
    if source is None and label is None and len(left) == 2:
        source = _more_varied(table, left, options)
    elif source is None and len(left) == 1:
        source = left[0]
    if label is None and len(left := [column for column in left if column != source]) == 1:
        label = left[0]
    if source is None or (labelled and label in (None, source)):
        raise UsageError(
            f"{table.path}: name the {'inputs' if source is None else 'labels'} with "
            f"--task.{'inputs' if source is None else 'label'}; {table.listing()}"
        )
    return source, label if labelled else None


def _check_header(table: TableFile, options: SequenceOptions) -> None:
    """Where every cell is text, only a familiar name tells a header from an example whose label does not recur."""
    given = map(folded, filter(None, (options.inputs, options.label, options.split, options.group)))
    if table.header_is_guessed and {*_INPUT_NAMES, *_LABEL_NAMES, "split", *given}.isdisjoint(map(folded, table.names)):
        first_cells = [cell for column in range(len(table.names)) for cell in table.sample(column, 1)]
        if not any(map(audio.is_recording, first_cells)):
            row = ", ".join(table.names)
            raise UsageError(f"{table.path}: is {row!r:.60} a header? Give --task.header=true or false")


def _more_varied(table: TableFile, pair: list[int], options: SequenceOptions) -> int | None:
    """Chooses the inputs from two columns: the one of WAV files, or the one with far more distinct values."""
    if recordings := [column for column in pair if all(map(audio.is_recording, table.sample(column)))]:
        return recordings[0]
    fewer, more = sorted((len(set(table.texts(column))), column) for column in pair)
    return more[1] if more[0] >= 2 * fewer[0] and not options.transcribes else None


def _check_quotes(table: TableFile, column: int, cells: Shaped[np.ndarray, " rows"], options: SequenceOptions) -> None:
    """In a TSV with bare quotes, one that opens a text and one that ends a later text swallow the rows between."""
    if table.separator == "\t" and options.quoted is None:
        for row, cell in enumerate(cells):
            if "\t" in cell.rpartition("\n")[0]:
                raise UsageError(
                    f"{table.place(row, column)}: quotes enclose what may be several rows; give --task.quoted=false "
                    "if quotes are plain text, or else --task.quoted=true"
                )


def _classes(table: TableFile, column: int) -> Shaped[np.ndarray, " rows"]:
    names = label_names(table.filled_texts(column))
    written: dict[str, str] = {}
    numbered = all(is_number(name) or name.lower() in MISSING for name in set(names))
    for row, name in enumerate(names):
        if name.lower() in (MISSING if numbered else ("nan", "#n/a")):
            raise UsageError(f"{table.place(row, column)}: {name!r} stands for no label; fill it in or delete the row")
        # Single letters may well be classes in both cases.
        first = written.setdefault(name.casefold() if len(name) > 1 else name, name)
        if first != name:
            raise UsageError(f"{table.place(row, column)}: {name!r:.40} is {first!r:.40} further up; spell it one way")
    return names
