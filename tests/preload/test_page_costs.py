"""A page costs nothing until it is touched, and is faulted once."""

import pytest
from preload_harness import GIB, HUGE_PAGE, LARGE, MIB, needs_huge_pages

FEW_PAGES = 4 * HUGE_PAGE


@pytest.mark.parametrize("shift", [0, LARGE])
def test_a_large_realloc_moves_pages_instead_of_copying(scenarios, shift):
    result = scenarios.run("realloc_past_a_neighbour", shift)
    assert result["new_address"]
    # Of 64 MiB, only the two pages that the block shares with its neighbours may be copied.
    assert result["moved"] >= 64 * MIB - 2 * HUGE_PAGE
    assert result["growth"] <= FEW_PAGES
    assert result["faults"] < 1200


def test_a_shrinking_realloc_frees_the_rest_for_others(scenarios):
    assert scenarios.run("realloc_shrinks")["peak_held"] <= 64 * MIB + FEW_PAGES


@pytest.mark.parametrize("size", [MIB, 5 * MIB, GIB])
@pytest.mark.parametrize("function", ["malloc", "calloc", "realloc"])
def test_a_gibibyte_of_untouched_blocks_costs_nothing(over_glibc, function, size):
    assert over_glibc.run("untouched_blocks", function, size)["growth"] <= FEW_PAGES


@pytest.mark.parametrize("size", [LARGE + 8, 3 * MIB, 8 * MIB])
def test_calloc_zeroes_reused_memory(scenarios, size):
    assert scenarios.run("calloc_after_reuse", size)["growth"] <= 0


@pytest.mark.parametrize("dense_phase", ["none", "freed", "live"])
@pytest.mark.parametrize(
    ("size", "touched"),
    [(GIB, "later"), (16 * MIB, "at-once"), (3 * MIB, "later"), (MIB, "at-once"), (LARGE, "later")],
)
def test_sparse_use_does_not_balloon(over_glibc, size, touched, dense_phase):
    plain = over_glibc.plain("sparse_use", size, touched, dense_phase)
    result = over_glibc.run("sparse_use", size, touched, dense_phase)
    assert result["growth"] <= plain["growth"] + 16 * MIB


@needs_huge_pages
@pytest.mark.parametrize("size", [LARGE, 8 * MIB, 128 * MIB])
def test_dense_use_gets_huge_pages(scenarios, size):
    result = scenarios.run("dense_use", size)
    assert result["huge"] >= 96 * MIB
    assert result.stats["huge_pages"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_warm_loop_takes_no_faults_and_holds_little_over_its_peak(scenarios, seed):
    result = scenarios.run("warm_loop", seed)
    memory = result.stats["memory"]
    # It writes 180,000 small pages' worth. The few that are allowed are for stacks and bookkeeping.
    # A moved page may also bring a part that nothing has touched yet.
    assert result["faults"] < 32 + min(result["new_pages"], 512)
    assert memory["peak_held"] <= 1.05 * memory["peak_live"] + FEW_PAGES


def test_idle_pages_move_to_a_block_that_fits_no_hole(scenarios):
    result = scenarios.run("larger_blocks_after_fragmentation")
    # Each of the four holes shares its ends with live blocks, and those pages cannot move.
    assert result["moved"] >= 64 * MIB - 4 * HUGE_PAGE
    assert result["growth"] <= 4 * HUGE_PAGE + FEW_PAGES
