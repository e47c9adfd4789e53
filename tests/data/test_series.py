import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstm_research.data.readers import table
from lstm_research.data.readers.options import SeriesOptions
from lstm_research.data.readers.series import read_series
from tests.own_files import refusal

DATES = pd.date_range("2020-01-05", periods=14)
VALUES = np.arange(14) * 1.5 - 2.25


def spelt(row="{d:%Y-%m-%d},{v}", header="Date,Level", end="\n", order=slice(None)):
    rows = [row.format(d=d, v=v, comma=str(v).replace(".", ",")) for d, v in zip(DATES, VALUES, strict=True)]
    return end.join([header] * bool(header) + rows[order]) + end


CLEAN = spelt()


def read(folder, content, targets=(), name="data.csv", series=None, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_series(folder / name, SeriesOptions.parse(options), targets, (), series)


SAME = {
    "byte-order mark and CRLF": "\ufeff" + spelt(end="\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 3).replace("\n", "\r\n", 3),
    "decimal comma": spelt("{d:%d.%m.%Y};{comma}", "Date;Level"),
    "quoted decimal comma": spelt('"{d:%Y-%m-%d}","{comma}"', '"Date","Level"'),
    "tabs and letter case": spelt("{d:%Y/%m/%d}\t{v:e}", "DATE\t LEVEL "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,\n", 4) + ",\n\n",
    "title": "Level of the lake\n\n" + CLEAN,
    "title with commas": "Lake Thun, Bern, Switzerland\n\n# gauge 2\n" + CLEAN,
    "padded title": "Level of the lake,\n,\n" + CLEAN,
    "newest first": spelt(order=slice(None, None, -1)),
    "month first": spelt("{d.month}/{d.day}/{d.year},{v}"),
    "month name": spelt("{d:%d %b %Y},{v}"),
    "compact dates": spelt("{d:%Y%m%d},{v}"),
    "offset": spelt("{d:%Y-%m-%d}T01:00+01:00,{v}"),
    "other columns": spelt("{v},fine,{d:%Y-%m-%d},", "Level,Remark,Date,"),
    "typographic minus": CLEAN.replace(",-", ",−"),
}


@pytest.mark.parametrize("targets", [(), ("level",)])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content, targets):
    series = read(tmp_path, content, targets)
    np.testing.assert_array_equal(series.values[:, 0], VALUES)
    np.testing.assert_array_equal(series.clock.times(series.steps), DATES)


SETTLED = {
    "day or month": ("d,v\n01/02/2020,1\n02/02/2020,2\n", "line 2, column 'd'", {"date_format": "%d/%m/%Y"}, [1, 2]),
    "short year": ("date,v\n1/2/20,1\n1/3/20,2\n", "line 2, column 'date'", {"date_format": "%m/%d/%y"}, [1, 2]),
    "repeated time": (
        "d,s,v\n2020-01-01,a,1\n\n2020-01-01,b,2\n2020-01-02,b,3\n",
        "line 4, column 'd': '2020-01-01' repeats line 2",
        {"series": "s"},
        [1, 2, 3],
    ),
    "stray word": (
        't,n,v\n1,"a\nb",5\n2,c,broken\n3,d,7\n',
        "line 4, column 'v': 'broken'",
        {"missing": "broken"},
        [5, np.nan, 7],
    ),
    "thousands": ("t;v\n1;1.234\n2;987\n", "line 2, column 'v'", {"decimal": "comma"}, [1234, 987]),
    "grouped": ('t,v\n1,"1,234.5"\n2,987.5\n', "line 2, column 'v'", {"decimal": "point"}, [1234.5, 987.5]),
    "uneven": ("t,v\n9,1\n7,3\n4,2\n2,5\n0,1\n", "line 3, column 't'", {"close_gaps": True}, [1, 5, 2, 3, 1]),
    "unnamed time": ("serial,v\n9,1\n8,5\n6,2\n5,4\n", "'serial'", {"time": "serial"}, [4, 2, np.nan, 5, 1]),
    "date in pieces": (
        "year,month,day,v\n2020,1,31,5\n2020,2,1,4\n",
        "'year' or 'month'",
        {"time": "year,month,day"},
        [5, 4],
    ),
    "encoding": ("t,v,é\n1,4,\n2,3,\n".encode("cp1252"), "not utf-8", {"encoding": "cp1252"}, [4, 3]),
    "title without header": ("Lake\n2020-01-01,4\n2020-01-02,3\n", "line 2", {"skip_rows": 1}, [4, 3]),
}


@pytest.mark.parametrize(("content", "place", "remedy", "values"), SETTLED.values(), ids=SETTLED)
def test_an_ambiguous_file_names_the_place_and_the_flag_that_settles_it(tmp_path, content, place, remedy, values):
    targets = ["2" if "skip_rows" in remedy else "v"]
    message = refusal(read, tmp_path, content, targets)
    assert "data.csv" in message and place in message and f"--task.{next(iter(remedy))}" in message
    np.testing.assert_array_equal(read(tmp_path, content, targets, **remedy).values[:, 0], values)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("Date,Level\n", "no rows"),
        (CLEAN + "2020-01-19,1,5\n" + "2020-01-20,1\n", "line 16 has more fields"),
        (CLEAN + "Total,12\n", "line 16, column 'Date': 'Total' is not a date"),
        (CLEAN + "2020-01-19,inf\n", "'inf' is not a number"),
        (CLEAN + "2020-01-19,1e99\n", "'1e99' is past"),
        (CLEAN + "2120-01-19,1\n", "from line 15 to line 16"),
        ("Level\n1\n\n4\n2\n", "line 4 follows an empty row"),
        ("Date,Level,Level\n2020-01-01,1,2\n", "2 columns named"),
        ("Level," + "x" * table.MAX_LINE, "line 1 is past the limit"),
    ],
    ids=range(10),
)
def test_an_unfit_file_is_refused_with_its_cause(tmp_path, content, cause):
    assert cause in refusal(read, tmp_path, content, ["Level"])


def test_missing_values_and_absent_dates_keep_their_steps(tmp_path):
    content = "d,v\n2020-02-27,1\n2020-02-28,NA\n2020-03-01,\n2020-03-02,-999.0\n2020-03-03,0\n"
    np.testing.assert_array_equal(read(tmp_path, content, missing="-999").values[:, 0], [1, *[np.nan] * 4, 0])


@given(st.sampled_from(["15min", "h", "D", "W", "MS", "ME", "QS", "YE"]), st.sets(st.integers(1, 28), max_size=6))
def test_steps_agree_with_the_calendar_of_pandas(tmp_path_factory, frequency, absent):
    full = pd.Series(np.arange(30.0), pd.date_range("2019-11-01", periods=33, freq=frequency)[:30], name="v")
    kept = full.drop(full.index[list(absent)])
    series = read(tmp_path_factory.mktemp("calendar"), kept.sample(frac=1, random_state=0).to_csv())
    np.testing.assert_array_equal(series.values[:, 0], kept.reindex(full.index))
    np.testing.assert_array_equal(
        series.clock.times(np.arange(33)), pd.date_range("2019-11-01", periods=33, freq=frequency)
    )


def test_a_table_without_header_or_times_keeps_every_row(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, spelt(header="")).values[:, 0], VALUES)
    np.testing.assert_array_equal(read(tmp_path, ",v\n0,3\n1,1\n2,2\n").values[:, 0], [3, 1, 2])
    np.testing.assert_array_equal(read(tmp_path, "3\n1\n2\n").values[:, 0], [3, 1, 2])
    np.testing.assert_array_equal(read(tmp_path, " t  v\n1 \t 4\n2  3\n", separator="space").values[:, 0], [4, 3])


def test_parquet_reads_like_csv(tmp_path):
    frame = pd.DataFrame({"when": DATES, "Level": np.where(VALUES == 0.75, np.nan, VALUES / 7)})
    duckdb.from_df(frame).write_parquet(str(tmp_path / "made"))
    series = read(tmp_path, (tmp_path / "made").read_bytes(), name="data.parquet")
    np.testing.assert_array_equal(series.values[:, 0], frame["Level"])
    np.testing.assert_array_equal(series.clock.times(series.steps), DATES)
    assert "not a readable table" in refusal(read, tmp_path, CLEAN, name="text.parquet")


def test_names_and_paths_are_neither_sql_nor_globs(tmp_path):
    (tmp_path / "run1.csv").write_text("t,other\n1,2\n")
    name = 'it\'s "odd"; -- (m³/s)'
    content = pd.DataFrame({"Date": DATES, name: VALUES}).to_csv(index=False)
    np.testing.assert_array_equal(read(tmp_path, content, [name], name="run[1].csv").values[:, 0], VALUES)


def test_duckdb_is_offline_and_sees_only_its_copy(tmp_path):
    (path := tmp_path / "data.csv").write_text(CLEAN)
    with table.open_table(path, SeriesOptions()) as opened:
        for setting in ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"):
            assert not opened.select("current_setting($name)", name=setting).any()


def test_a_table_past_the_limits_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_CELLS", 20)
    assert "past the limits" in refusal(read, tmp_path, CLEAN)


@pytest.mark.parametrize("text", ["NO,a b", "[NO, a b]", ["NO", "a b"]])
def test_lists_of_names(text):
    assert SeriesOptions.parse({"time": text}).time == ("NO", "a b")
