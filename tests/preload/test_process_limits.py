"""What fits without Trimtab fits with it, and running out is an error like any other."""

import errno
import sys

import pytest
from preload_harness import GIB, MIB

LIMIT = 512 * MIB
NEARLY_ALL = 448 * MIB
SHAPES = ["one-block", "many-blocks", "odd-blocks", "small-blocks", "direct-mmap", "realloc"]
WITHOUT_HUGE_PAGES = (
    sys.executable,
    "-c",
    "import ctypes, os, sys; PR_SET_THP_DISABLE = 41\n"
    "ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))\n"
    "os.execv(sys.argv[1], sys.argv[1:])",
)


def ulimit(option, limit=LIMIT):
    return ("sh", "-c", f'ulimit {option} {limit // 1024} && exec "$@"', "sh")


@pytest.mark.parametrize("option", ["-v", "-d"])
@pytest.mark.parametrize("shape", SHAPES)
def test_what_fits_a_ulimit_without_trimtab_fits_with_it(scenarios, shape, option):
    result = scenarios.same_as_plain(
        "fit_after_freeing", shape, NEARLY_ALL, 0, prefix=ulimit(option)
    )
    assert result["fits"]


@pytest.mark.parametrize("shape", ["one-block", "odd-blocks", "direct-mmap", "realloc"])
def test_under_a_roomy_ulimit_the_heap_serves_and_as_much_still_fits(scenarios, shape):
    # Under a tight limit it passes most blocks on, which proves little about its own.
    nearly_all = 4 * GIB * 15 // 16
    result = scenarios.same_as_plain(
        "fit_after_freeing", shape, nearly_all, 0, prefix=ulimit("-v", 4 * GIB)
    )
    assert result["fits"]
    assert result.stats["memory"]["peak_live"] >= 3 * GIB


@pytest.mark.parametrize("shape", SHAPES)
def test_what_fits_a_limit_set_in_mid_run_without_trimtab_fits_with_it(scenarios, shape):
    assert scenarios.same_as_plain("fit_after_freeing", shape, NEARLY_ALL, LIMIT)["fits"]


def test_running_out_of_address_space_gives_enomem_and_the_program_goes_on(scenarios):
    result = scenarios.same_as_plain("run_out_of_address_space", prefix=ulimit("-v"))
    assert result["errno"] == errno.ENOMEM


def test_new_succeeds_once_its_handler_makes_room(scenarios):
    result = scenarios.same_as_plain("new_handler_makes_room", 300 * MIB, prefix=ulimit("-v"))
    assert result["handler_ran"]


def test_no_vast_range_is_reserved(scenarios):
    plain = scenarios.plain("address_space_of_one_block")
    assert scenarios.run("address_space_of_one_block")["after"] <= plain["after"] + GIB + 64 * MIB


@pytest.mark.parametrize("when", ["from-the-start", "in-mid-run"])
def test_without_huge_pages_the_heap_still_saves_faults(scenarios, when):
    prefix = WITHOUT_HUGE_PAGES if when == "from-the-start" else ()
    result = scenarios.run("huge_pages_off", when, prefix=prefix)
    assert result["huge"] == 0
    assert result["warm_faults"] < 32
    assert not result.stats["huge_pages"]


@pytest.mark.parametrize("spare", [2, 4, 8, 32])
@pytest.mark.parametrize("served", ["over_glibc", "scenarios"])
def test_a_program_near_the_limit_on_mappings_runs_as_without_trimtab(request, served, spare):
    scenarios = request.getfixturevalue(served)
    scenarios.plain("near_the_mapping_limit", spare)
    assert scenarios.run("near_the_mapping_limit", spare)["served_afterwards"] == 4


def test_long_use_does_not_use_up_mappings_or_address_space(scenarios):
    result = scenarios.run("mappings_after_long_use", 1)
    assert result.stats["memory"]["moved"] > 0
    assert result["mappings"] < 1000
    assert result["address_space"] < 8 * result["peak_held"]
