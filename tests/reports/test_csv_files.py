import numpy as np
import pandas as pd

from lstm_research.reports.render.csv_files import csv_text


def test_headings_and_texts_are_escaped_and_numbers_and_times_are_not():
    table = pd.DataFrame(
        {
            "=name": ["-1", "plain"],
            "count": pd.Series([-2, None], dtype=object),
            "score": np.float32([-0.1, np.nan]),
            "day": pd.to_datetime(["2020-01-02", "2020-01-03"]),
        }
    ).set_axis([7, 7])
    assert csv_text(table) == "'=name,count,score,day\n'-1,-2,-0.1,2020-01-02\nplain,,,2020-01-03\n"
    assert csv_text(table[["=name", "score"]], "{:.2f}".format) == "'=name,score\n'-1,-0.10\nplain,nan\n"
