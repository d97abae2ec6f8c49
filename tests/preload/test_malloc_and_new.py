"""The malloc family and C++ new keep their contracts, above glibc and above other allocators."""

import errno
import signal

import pytest
from preload_harness import HUGE_PAGE, LARGE, MIB, SMALL

MALLOC_FORMS = [
    *("malloc", "calloc", "realloc", "reallocarray"),
    *("posix_memalign", "aligned_alloc", "memalign", "valloc", "pvalloc"),
    *("free_sized", "free_aligned_sized", "sdallocx"),
]
NEW_FORMS = [
    f"{new}{alignment}{extra}"
    for new in ("new", "new[]")
    for alignment in ("", "-aligned")
    for extra in ("", "-sized", "-nothrow")
]
FORMS = MALLOC_FORMS + NEW_FORMS


def forms_that_work_on(beneath):
    # jemalloc has no pvalloc, so even without Trimtab it cannot free a small block from one.
    lacking = ["pvalloc"] if "jemalloc" in beneath.get("LD_PRELOAD", "") else []
    return [form for form in FORMS if form not in lacking]


@pytest.mark.parametrize("form", FORMS)
def test_large_blocks_are_the_heaps(scenarios, beneath, form):
    for size in (LARGE, 5 * MIB + 256):
        result = scenarios.run("take_and_give", form, size, env=beneath)
        assert result["from_heap"] == 1
        assert size <= result["usable"] <= result["live"] == result["freed"]


def test_small_blocks_stay_with_the_allocator_that_was_there(scenarios, beneath):
    for form in forms_that_work_on(beneath):
        result = scenarios.run("take_and_give", form, SMALL, env=beneath)
        assert result["from_heap"] == result["live"] == 0, form
        assert result["from_peer"] == bool(beneath["LD_PRELOAD"]), form
        assert result["usable"] >= SMALL, form


def test_small_blocks_are_really_freed(scenarios, beneath):
    for form in forms_that_work_on(beneath):
        assert scenarios.run("take_and_give_often", form, env=beneath)["growth"] < 16 * MIB, form


def test_blocks_that_libc_allocates_are_the_heaps(scenarios, beneath):
    result = scenarios.run("blocks_from_inside_libc", env=beneath)
    assert result["live"] >= 80 * MIB
    assert result["leaked"] == 0


def test_edge_arguments_are_answered_as_without_trimtab(scenarios):
    assert scenarios.same_as_plain("edge_arguments")["leaked"] == 0


def test_impossible_requests_fail_as_without_trimtab_and_the_program_goes_on(scenarios):
    result = scenarios.same_as_plain("impossible_requests")
    assert result[f"malloc:{1 << 60}"] == result["calloc:overflow"] == errno.ENOMEM


def test_every_alignment_up_to_a_gibibyte_is_met_and_holds_no_padding(scenarios):
    assert scenarios.run("alignments")["peak_held"] <= 16 * HUGE_PAGE


def test_free_keeps_errno(scenarios):
    assert scenarios.run("errno_across_free").stats["memory"]["live"] == 0


@pytest.mark.parametrize("start", [24, LARGE])
def test_realloc_keeps_contents_across_the_threshold_both_ways(scenarios, beneath, start):
    result = scenarios.run("realloc_up_and_down", start, env=beneath)
    # No block joins the heap by growing.
    assert (result["live_when_large"] >= 8 * MIB) == (start == LARGE)
    assert result["live_when_small"] == result["leaked"] == 0


@pytest.mark.parametrize("handler", ["no-handler", "handler-gives-up", "handler-throws"])
@pytest.mark.parametrize("form", [form for form in NEW_FORMS if "sized" not in form])
def test_impossible_new_calls_the_handler_then_fails(scenarios, form, handler):
    result = scenarios.same_as_plain("impossible_new", form, handler)
    assert result["null" if "nothrow" in form else "bad_alloc"]
    assert result["handler_calls"] == (0 if handler == "no-handler" else 3)


@pytest.mark.parametrize("form", ["new", "new[]-aligned-nothrow"])
def test_impossible_new_fails_as_the_allocator_that_was_there_does(
    launcher, scenarios, beneath, form
):
    # mimalloc's own new may abort where the others throw.
    command = (scenarios.program, "impossible_new", form, "handler-gives-up")
    plain = launcher.plain(*command, env=beneath, check=False)
    result = launcher.run(*command, env=beneath, check=False)
    if plain.status == 0:
        assert (result.status, result.facts) == (0, plain.facts)
        assert result.allocations == 1
    else:
        assert result.status in (0, plain.status)


def test_a_replaced_operator_new_gets_every_form(launcher, build_dir, passing):
    program = build_dir / "bin/preload_own_new"
    result = launcher.run(program, env=passing)
    assert result.facts == launcher.plain(program).facts == {"news": 24, "deletes": 24}
    assert result.allocations == 12


def test_a_library_that_replaces_operator_new_gets_back_just_what_it_gave(
    launcher, build_dir, passing
):
    program = build_dir / "bin/preload_linked_new"
    assert launcher.plain(program).facts == {"news": 24, "deletes": 24}
    result = launcher.run(program, env=passing)
    # Such a library is an allocator like tcmalloc, so the large blocks may pass it by.
    assert result["news"] == result["deletes"] >= 12
    assert result.allocations == 12


def test_new_works_in_a_library_that_a_c_program_loads_locally(launcher, build_dir, passing):
    command = (build_dir / "bin/preload_plugin_host", build_dir / "lib/libpreload_plugin.so")
    result = launcher.run(*command, env=passing)
    assert result.stdout == launcher.plain(*command).stdout
    assert result.facts == {
        "runtime_was_loaded": 0,
        "sum": 3,
        "null": 1,
        "bad_alloc": 1,
        "handler_calls": 2,
    }
    assert result.allocations == 2


def assert_stopped(result, *causes):
    assert result.status == -signal.SIGABRT
    assert result.stdout == ""
    assert result.stderr.startswith("trimtab: ")
    assert any(cause in result.stderr for cause in causes)


@pytest.mark.parametrize("size", [LARGE, 3 * MIB, 64 * MIB])
@pytest.mark.parametrize("how", ["by-free", "by-delete", "by-realloc", "on-another-thread"])
def test_a_double_free_stops_with_a_message(launcher, scenarios, size, how):
    result = launcher.run(scenarios.program, "free_twice", size, how, check=False)
    assert_stopped(result, "double free")


@pytest.mark.parametrize("size", [LARGE, 3 * MIB, 64 * MIB])
def test_a_double_free_stops_even_after_the_pages_went_back(launcher, scenarios, size):
    result = launcher.run(scenarios.program, "free_twice", size, "after-trim", check=False)
    assert_stopped(result, "double free", "invalid pointer")


@pytest.mark.parametrize(
    ("size", "offset"),
    [(LARGE, 1), (LARGE, 16), (LARGE, 4096), (LARGE, LARGE - 16), (8 * MIB, HUGE_PAGE)],
)
def test_a_wild_free_stops_with_a_message(launcher, scenarios, size, offset):
    result = launcher.run(scenarios.program, "free_inside_block", size, offset, check=False)
    assert_stopped(result, "invalid pointer")


def test_an_extension_keeps_its_own_operator_new(launcher, build_dir, passing):
    plugin = build_dir / "lib/libpreload_plugin_with_new.so"
    result = launcher.run(build_dir / "bin/preload_plugin_host", plugin, env=passing)
    assert result["own_new_calls"] == 1
    assert result.allocations == 2
