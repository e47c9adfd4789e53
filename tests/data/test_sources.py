import csv
import functools
import gc
import hashlib
import http.server
import threading

import numpy as np
import pooch
import pytest

from lstm_research.data import catalogue as public
from lstm_research.data import sources
from tests.own_files import load, refusal

CONTENT = b"t,v\n1,2\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address of a file on loopback, with an empty cache and no data folder."""
    monkeypatch.delenv(sources.DATA_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    (tmp_path / "a.csv").write_bytes(CONTENT)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a.csv"
        server.shutdown()
    gc.collect()  # a failed download leaves its socket open, and the warning should not land on another test


def test_a_download_is_checked_and_then_cached(served, tmp_path):
    assert "checksum is wrong" in refusal(sources.fetch, sources.PublicFile("set/a.csv", served, "0" * 64))
    assert not (tmp_path / "cache/data/set/a.csv").exists()
    file = sources.PublicFile("set/a.csv", served, SHA256)
    assert sources.fetch(file).read_bytes() == CONTENT
    (tmp_path / "a.csv").unlink()
    assert sources.fetch(file).read_bytes() == CONTENT
    assert sources.DATA_VARIABLE in refusal(sources.fetch, sources.PublicFile("set/b.csv", served, SHA256))


def test_the_data_folder_must_hold_the_public_file_itself(tmp_path, monkeypatch):
    monkeypatch.setenv(sources.DATA_VARIABLE, str(tmp_path))
    file = sources.PublicFile("a.csv", None, SHA256, home="it from its authors")
    assert "get it from its authors" in refusal(sources.fetch, file)
    (tmp_path / "a.csv").write_bytes(CONTENT)
    assert sources.fetch(file) == tmp_path / "a.csv"
    (tmp_path / "a.csv").write_bytes(CONTENT + b"2,3\n")
    assert "differs from the public file" in refusal(sources.fetch, file)


@pytest.mark.parametrize(
    ("name", "steps", "missing"), [("temperatures", 3652, 2), ("etth1", 17420, 0), ("camels", 1096, 0)]
)
def test_the_public_series(data_dir, name, steps, missing):
    windows, _ = load(name).train
    assert (len(windows.known), np.sum(~windows.known)) == (steps, missing)


@pytest.mark.parametrize(
    ("name", "size", "outputs"), [("japanese_vowels", 640, 9), ("sentiment", 2000, 2), ("shakespeare", 1115394, 66)]
)
def test_the_public_sequences(data_dir, name, size, outputs):
    data = load(name)
    assert (sum(data.preprocessing["parts"].values()), data.signature.outputs) == (size, outputs)


def test_airline_passengers_need_no_option_but_their_path(data_dir):
    data = load("forecast", data_dir / "timeseries/airline-passengers.csv")
    assert data.preprocessing["interval"] == "1 months" and "seasonal naive" in data.baselines


def test_strings_of_digits_use_each_held_out_recording_once(data_dir):
    with public.files("spoken_digits") as (path,):
        rows = list(csv.DictReader(path.read_text().splitlines()))
    for part, each in (("test", 6 * 5), ("valid", 6 * 3), ("train", 6 * 12 * 4)):
        said = "".join(row["transcript"] for row in rows if row["split"] == part)
        assert [said.count(digit) for digit in "0123456789"] == [each] * 10
