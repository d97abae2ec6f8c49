import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab._sizes import to_bytes

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

UNITS = {
    letter + suffix: base**power
    for power, letter in enumerate("KMGTP", start=1)
    for suffix, base in [("", 1024), ("i", 1024), ("iB", 1024), ("B", 1000)]
}


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ("80GiB", 85_899_345_920),
        ("80 GB", 80_000_000_000),
        ("1.5g", 1_610_612_736),
        ("4096", 4096),
        (" 12 b\n", 12),
        ("0.1k", 102),
        ("9007199254740993", 2**53 + 1),
        (0, 0),
        (np.int64(7), 7),
    ],
)
def test_sizes_as_people_write_them(size, expected):
    assert to_bytes(size) == expected


@pytest.mark.parametrize(
    "text",
    ["", "GiB", "-1", "1.5", "1.5B", "1e9", "1,000", "1 G B", "1iB", "nan", "\u0663", "1\u212a"],
)
def test_other_text_is_refused_and_quoted(text):
    with pytest.raises(ValueError, match="is not a size") as error:
        to_bytes(text)
    assert repr(text) in str(error.value)


@pytest.mark.parametrize(
    ("size", "error"),
    [
        (1.5, TypeError),
        (True, TypeError),
        (b"1", TypeError),
        (-1, ValueError),
        (2**63, OverflowError),
        ("99999PiB", OverflowError),
    ],
)
def test_other_values_are_refused(size, error):
    with pytest.raises(error, match="a size"):
        to_bytes(size)


@seeded
@given(
    number=st.decimals(min_value=0, max_value=8000, places=6),
    space=st.sampled_from(["", " ", "\t"]),
    unit=st.sampled_from(sorted(UNITS)),
    case=st.sampled_from([str, str.lower, str.upper]),
)
def test_the_value_is_exact(number, space, unit, case):
    assert to_bytes(f"{number:f}{space}{case(unit)}") == int(Fraction(number) * UNITS[unit])


@seeded
@given(st.text() | st.text("0123456789. kKgGiIbB-+e_\n\x1b"))
def test_any_text_gives_a_size_or_a_printable_error(text):
    try:
        size = to_bytes(text)
    except (ValueError, OverflowError) as error:
        message = str(error)
    else:
        assert 0 <= size <= sys.maxsize
        return
    assert "size" in message
    assert message.isprintable()
