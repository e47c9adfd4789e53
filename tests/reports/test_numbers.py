import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lstm_research.reports.render import numbers


@pytest.mark.parametrize(
    ("mean", "half_width", "text"),
    [
        (8.5612, 0.043, "8.56 ± 0.04"),
        (8.5612, 0.0123, "8.561 ± 0.012"),
        (12345.6, 432.0, "12,300 ± 400"),
        (1.234e-7, 3.1e-8, "(1.2 ± 0.3)×10⁻⁷"),
        (-0.0001, 0.5, "0.0 ± 0.5"),
        (-2.5, 0.0, "−2.50 ± 0.00"),
        (0.123456, math.nan, "0.123"),
        (math.nan, math.nan, "not finite"),
    ],
)
def test_digits_follow_the_uncertainty(mean, half_width, text):
    assert numbers.plus_minus(mean, half_width) == text


magnitudes = st.builds(lambda digits, power: digits * 10.0**power, st.floats(1, 10), st.integers(-12, 12))


@settings(max_examples=300)
@given(magnitudes, st.floats(1e-4, 10), st.none() | st.integers(-3, 12))
def test_what_is_printed_is_the_number(mean, relative, shared):
    half_width = mean * relative
    text = numbers.plus_minus(mean, half_width, shared).translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789", ",()"))
    centre, half, power = re.fullmatch(r"(\S+) ± ([^×]+)(?:×10(.+))?", text).groups("0")
    assert float(f"{centre}e{power}") == pytest.approx(mean, abs=half_width / 2 * 1.001)
    assert float(f"{half}e{power}") == pytest.approx(half_width, rel=0.34, abs=0)


def test_sizes_keep_their_fractions():
    assert numbers.span([5801.0, 120]) == "120–5,801"
    assert numbers.span([0.0134, 0.0134]) == "0.0134"


def test_rounding_never_crosses_a_line_that_matters():
    assert [numbers.p_value(p) for p in (0.0504, 0.05, 0.0002, 1)] == ["0.051", "0.050", "< 0.001", "1.00"]
    assert [numbers.percent(share) for share in (0, 0.003, 0.478, 0.997, 1)] == ["0", "0.30", "48", "99.70", "100"]
