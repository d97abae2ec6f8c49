import pytest

from bench import results
from bench.errors import BenchError
from bench.results import CaseResult
from bench.rounds import rotated
from bench.stats import paired_ratio, spread
from bench.workloads.steps import varying_lengths


def test_ratios_are_paired_by_round():
    # The ratio of the two medians would be 2.
    assert paired_ratio([1, 4, 9], [2, 1, 18]) == 0.5


def test_an_unfinished_round_is_left_out():
    assert paired_ratio([2, 100], [1]) == 2
    assert paired_ratio([2], []) is None


def test_spread_is_half_the_range_over_the_median():
    assert spread([9, 13, 10]) == pytest.approx(0.2)


def test_every_contender_takes_every_place_in_turn():
    assert ["".join(rotated("abc", turn)) for turn in range(4)] == ["abc", "bca", "cab", "abc"]


@pytest.mark.parametrize("steps", [2, 3, 4, 25])
def test_lengths_span_the_range_and_peak_in_the_cold_half(steps):
    lengths = varying_lengths(32, 256, steps)
    assert len(set(lengths)) == steps
    assert min(lengths) == 32
    assert max(lengths[: steps // 2]) == 256


def test_a_different_output_is_refused():
    result = CaseResult("a machine", 1)
    result.add("glibc", {"seconds": 1}, "aa")
    with pytest.raises(BenchError, match="under trimtab differs"):
        result.add("trimtab", {"seconds": 1}, "ab")
    assert list(result.samples) == ["glibc"]


@pytest.mark.parametrize("text", ["", "[]", '{"numpy": 1}', '{"numpy": {"other": 1}}'])
def test_a_file_that_holds_no_results_is_named(tmp_path, text):
    path = tmp_path / "results.json"
    path.write_text(text)
    with pytest.raises(BenchError, match=r"results\.json"):
        results.load(path)
