import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from lstm_research.data.readers import audio, npz
from lstm_research.data.readers.examples import Examples, Ragged
from lstm_research.data.split_names import TEST, TRAIN, VALID
from lstm_research.data.splits import LEFT_OUT, assign_splits
from lstm_research.tasks.task import TASKS
from tests.own_files import features, load, refusal, reviews, write_arrays, write_table

X, Y, LENGTHS = features(12).values()
REAL = np.arange(X.shape[1]) < LENGTHS[:, None]


def read(path, name="classify", **options):
    return TASKS.parse({"name": name, **options}).read(path)


def as_ts(end="\n"):
    rows = [
        ":".join([*(",".join(map(str, c)) for c in x[:n].T), str(y)]) for x, y, n in zip(X, Y, LENGTHS, strict=True)
    ]
    return end.join(["# made up", "@ClassLabel true 0 1 2", "@data", *rows, ""])


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X, "y": Y, "lengths": LENGTHS},
        {"features": X[REAL].astype(np.float64), "labels": Y.astype(float)[:, None], "lengths": LENGTHS},
        {"X": np.where(REAL[..., None], X, np.nan), "y": Y.astype("S1")},
        {
            "x_train": X[:7],
            "y_train": Y[:7],
            "lengths_train": LENGTHS[:7],
            "test_x": X[7:],
            "test_y": Y[7:],
            "test_lengths": LENGTHS[7:],
        },
        "\n",
        "\r\n\r\n",
    ],
    ids=["padded", "end to end", "padded with NaN", "by part", "ts", "ts from Windows"],
)
def test_every_layout_gives_the_same_sequences(tmp_path, arrays):
    if isinstance(arrays, str):
        (path := tmp_path / "data.ts").write_bytes(as_ts(arrays).encode("utf-8-sig"))
    else:
        path = write_arrays(tmp_path / "data.npz", **arrays)
    examples = read(path)
    np.testing.assert_array_equal(examples.inputs.values.astype(X.dtype), X[REAL])
    assert list(examples.inputs.lengths) == list(LENGTHS) and list(examples.labels.values) == list(map(str, Y))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"x": np.array([X[0], X[1, :2]], object)}, "Python objects"),
        ({"x": np.where(np.arange(12)[:, None, None] == 4, np.inf, X)}, "sequence 5, step 1"),
        ({"x": np.ones((12, 9), int)}, "a measurement or a symbol"),
        ({"y": np.eye(3)[Y]}, "one-hot"),
        ({"y": Y + 0.5}, "not whole numbers"),
        ({"y": Y[:-1]}, "do not fit 12 sequences"),
        ({"lengths": LENGTHS + 9}, "neither padded nor end to end"),
        ({"lengths": LENGTHS * 0}, "sequence 1 has 0 steps"),
        ({"labels": Y}, "--task.label"),
        ({"split": Y}, "only train, valid or test"),
    ],
)
def test_unfit_arrays_are_refused(tmp_path, changes, cause):
    assert cause in refusal(read, write_arrays(tmp_path / "a.npz", **{"x": X, "y": Y, "lengths": LENGTHS} | changes))


def test_an_archive_that_is_too_large_or_damaged_is_refused(tmp_path, monkeypatch):
    np.savez_compressed(path := tmp_path / "a.npz", x=np.zeros((50, 50, 50)), y=np.zeros(50))
    monkeypatch.setattr(npz, "MAX_BYTES", 10 * path.stat().st_size)
    assert "unpacks to 1,000,656 bytes" in refusal(read, path)
    path.write_bytes(path.read_bytes()[:-30])
    assert not zipfile.is_zipfile(path) and "not a readable .npz" in refusal(read, path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (":2\n", ":7\n", "line 6 ends in '7'"),
        (str(X[1, 1, 0]), "x", "line 5"),
        (str(X[1, 1, 0]), "?", "sequence 2, step 2"),
    ],
)
def test_an_unfit_ts_file_is_refused(tmp_path, old, new, cause):
    (path := tmp_path / "data.ts").write_text(as_ts().replace(old, new))
    assert cause in refusal(read, path)


@pytest.mark.parametrize(
    "layout", [{}, {"header": False}, {"sep": "\t", "header": False}, {"sep": ";", "columns": ["label", "text"]}]
)
def test_texts_and_labels_are_found_with_or_without_a_header(tmp_path, layout):
    frame = reviews(12)
    frame.loc[0, "text"] = "It’s NOT cafe\u0301!"
    frame.to_csv(path := tmp_path / "data.csv", index=False, **layout)
    examples = read(path)
    assert list(next(iter(examples.inputs))) == ["it's", "not", "café", "!"]
    assert list(examples.labels.values) == list(frame["label"])
    assert "".join(next(iter(read(path, unit="character").inputs))) == "It's NOT café!"


@pytest.mark.parametrize("mark", "'\"")
def test_bare_quotes_swallow_no_rows(tmp_path, mark):
    (path := tmp_path / "data.tsv").write_text(f"text\tlabel\n{mark}tis so\t1\nthe boys{mark}\t0\nfine\t1\n")
    if mark == '"':
        assert "--task.quoted=false" in refusal(read, path)
    assert list(read(path, quoted=False if mark == '"' else None).labels.values) == ["1", "0", "1"]


@pytest.mark.parametrize(
    ("label", "cause"),
    [("Good", "line 7, column 'label': 'Good'"), ("goof", "'goof' occurs 1"), ("NaN", "no label"), ("", "line 7")],
)
def test_a_stray_label_does_not_become_a_class(tmp_path, label, cause):
    frame = reviews(12)
    frame.loc[5, "label"] = label
    assert cause in refusal(load, "classify", write_table(tmp_path / "data.csv", frame))


def parts_of(inputs, strata, parts=None, groups=None, split_seed=0):
    ragged = Ragged(np.array(inputs, np.float32)[:, None], np.ones(len(inputs), np.int32))
    return assign_splits(
        Examples("data", ragged, None, parts, groups),
        np.array(strata),
        valid_share=0.15,
        test_share=0.15,
        seed=split_seed,
    )


@given(st.lists(st.integers(3, 80), min_size=2, max_size=5), st.integers(0, 99))
def test_each_class_gives_each_part_its_share(sizes, seed):
    strata = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    counts = pd.crosstab(strata, parts_of(np.arange(len(strata)), strata, split_seed=seed)).to_numpy()
    assert counts.min() >= 1 and np.abs(counts[:, 1:] - 0.15 * np.array(sizes)[:, None]).max() < 1


@given(st.integers(0, 99), st.booleans())
def test_neither_duplicates_nor_groups_straddle_parts(seed, grouped):
    rng = np.random.default_rng(seed)
    inputs, groups = rng.integers(0, 3000 if grouped else 100, 300), np.arange(300) // 4
    parts = pd.Series(parts_of(inputs, rng.integers(0, 2, 300), groups=groups if grouped else None, split_seed=seed))
    assert parts.nunique() == 3 and parts.groupby(inputs).nunique().max() == 1
    assert not grouped or parts.groupby(groups).nunique().max() == 1


def test_given_parts_are_kept_but_for_held_out_copies(caplog):
    given_parts = np.array([TRAIN, TRAIN, VALID, VALID, TEST, TEST, TEST])
    parts = parts_of([0.0, 1, 1, 2, 2, -0.0, 3], [0] * 7, given_parts)
    assert list(parts) == [TRAIN, TRAIN, LEFT_OUT, VALID, LEFT_OUT, LEFT_OUT, TEST] and "3 held-out" in caplog.text
    assert "both train and valid" in refusal(
        parts_of, range(7), [0] * 7, given_parts, np.array(list("abbcdef"), object)
    )


def tone(hertz, rate=8000):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(rate // 4) / rate)


@pytest.mark.peers
def test_a_tone_peaks_in_its_mel_band_however_it_is_stored(tmp_path):
    pytest.importorskip("kaldi_native_fbank")
    wave = tone(1000)
    forms = [wave.astype(np.float32), (wave * 2**15).astype(np.int16), (wave * 2**31).astype(np.int32)]
    forms += [(wave * 128 + 128).round().astype(np.uint8), np.stack([forms[1]] * 2, 1)]
    for number, samples in enumerate(forms):
        wavfile.write(tmp_path / f"{number}.wav", 8000, samples)
    frames, rate = audio.read_recordings(sorted(tmp_path.iterdir()), str)
    centres = np.linspace(*1127 * np.log1p(np.array([20, 4000]) / 700), audio.BANDS + 2)[1:-1]
    band = np.abs(centres - 1127 * np.log1p(1000 / 700)).argmin()
    assert rate == 8000 and list(frames.lengths) == [23] * 5 and (frames.values.argmax(1) == band).all()
    assert np.ptp(frames.values[:, band]) < 0.05


@pytest.mark.peers
def test_a_list_of_recordings(tmp_path):
    pytest.importorskip("kaldi_native_fbank")
    for number in range(8):
        wavfile.write(tmp_path / f"{number}.wav", 8000, tone(300 + 200 * number))
    (path := tmp_path / "list.tsv").write_text("".join(f"{number}.wav\t0{number % 2} a\n" for number in range(8)))
    data = load("ctc", path)
    assert sum(data.preprocessing["parts"].values()) == 8 and data.preprocessing["labels"][2:] == [" ", "0", "1", "a"]

    wavfile.write(tmp_path / "7.wav", 8000, tone(50))
    assert load("ctc", path).checksum != data.checksum
    wavfile.write(content := io.BytesIO(), 16000, tone(50, 16000))
    (tmp_path / "7.wav").write_bytes(content.getvalue())
    assert "16000 Hz" in refusal(load, "ctc", path)
    (tmp_path / "7.wav").write_bytes(content.getvalue()[:-800])
    assert "line 8" in refusal(load, "ctc", path)


def test_a_separator_at_the_end_of_each_line_does_not_make_the_header_an_example(tmp_path):
    frame = reviews(12)
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    path.write_text(path.read_text().replace("\n", ",\n"))
    assert list(read(path).labels.values) == list(frame["label"])


def test_a_first_example_whose_label_does_not_recur_is_not_dropped_as_a_header(tmp_path):
    frame = reviews(12)
    frame.loc[0, "label"] = "mixed"
    frame.to_csv(path := tmp_path / "data.csv", index=False, header=False)
    assert "a header?" in refusal(read, path)
    assert list(read(path, header=False).labels.values) == list(frame["label"])

    frame.to_csv(path, index=False, header=["tweet", "mood"])
    for settled in ({"header": True}, {"label": "mood"}):
        assert list(read(path, **settled).labels.values) == list(frame["label"])
