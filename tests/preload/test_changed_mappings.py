"""The program's changes to a block end with it, and the heap's changes surprise nobody."""

import pytest
from preload_harness import LARGE, MIB, execute, needs_huge_pages

ADVICE = ["dontfork", "wipeonfork", "dontdump", "mlock", "mlock2"]
PROTECTIONS = ["read-only", "no-access", "executable"]
REPLACEMENTS = ["map-file", "map-shared", "remap-onto"]


@pytest.mark.parametrize(("size", "extent"), [(LARGE, "all"), (4 * MIB, "all"), (4 * MIB, "part")])
@pytest.mark.parametrize("change", ADVICE + PROTECTIONS + REPLACEMENTS)
def test_a_change_does_not_outlive_its_block(scenarios, change, size, extent):
    assert scenarios.run("change_then_free", change, size, extent)["affected"] == 0


@pytest.mark.parametrize("change", ADVICE + PROTECTIONS)
def test_a_change_lasts_while_its_block_lives(scenarios, change):
    assert scenarios.run("change_then_free_neighbours", change)["kept"]


@pytest.mark.parametrize("change", [*ADVICE, "read-only"])
def test_a_change_does_not_escape_through_realloc(scenarios, change):
    assert scenarios.run("change_then_realloc", change)["affected"] == 0


def test_later_blocks_never_write_to_a_file_that_was_mapped_over_one(scenarios):
    assert scenarios.same_as_plain("map_file_then_free")["file_intact"]


@needs_huge_pages
def test_refusing_huge_pages_holds_for_that_block_only(scenarios):
    result = scenarios.run("refuse_huge_pages_then_free")
    assert not result["huge_while_refused"]
    assert result["huge_afterwards"] >= 48 * MIB


def test_a_program_may_discard_pages_of_its_block(scenarios):
    assert scenarios.same_as_plain("discard_part_of_a_block")["discarded"]


def test_mlockall_locks_new_blocks_and_calloc_still_zeroes(launcher, scenarios):
    # The heap serves only the blocks from before the call.
    result = launcher.run(scenarios.program, "lock_everything")
    assert result.facts == scenarios.plain("lock_everything").facts
    assert result["locked"]
    assert result.allocations > 0


def test_mappings_that_other_threads_make_while_pages_move_are_never_clobbered(scenarios):
    assert scenarios.run("others_map_while_pages_move")["moved"] >= 400 * MIB


@pytest.mark.parametrize("cache", ["kept", "trimmed"])
def test_a_mapping_aimed_at_where_pages_were_is_never_clobbered(scenarios, cache):
    assert scenarios.run("map_where_pages_were", cache)["moved"] > 0


@pytest.mark.parametrize("watcher_comes", ["first", "last"])
@pytest.mark.parametrize("event", ["trim", "move", "realloc", "fork"])
def test_a_watcher_that_allocates_sees_every_range_whose_pages_go(
    scenarios, build_dir, preload_library, event, watcher_comes
):
    libraries = [str(build_dir / "lib/libpreload_watcher.so"), str(preload_library)]
    order = libraries if watcher_comes == "first" else reversed(libraries)
    env = scenarios.with_libraries(*order)
    result = execute([scenarios.program, "watched", event], env=env, timeout=20)
    assert result["served"] >= result["owed"] > 0
    assert result["gone"] > 0
    assert result["unseen"] == 0
