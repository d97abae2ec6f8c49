"""Blocks may cross threads, and be freed while a thread or the process ends."""

from preload_harness import MIB


def test_contents_survive_a_seeded_stress_on_four_threads(scenarios, beneath):
    seed = len(beneath.get("LD_PRELOAD", ""))
    result = scenarios.run("stress", seed, 600, env=beneath)
    assert result["leaked"] == 0
    # glibc keeps nearly all of these blocks, since it has them at hand.
    assert result.stats["memory"]["moved"] > 0 or not beneath["LD_PRELOAD"]


def test_blocks_freed_on_other_threads_are_reused(scenarios):
    result = scenarios.run("frees_from_other_threads")
    assert result["leaked"] == 0
    # Of some 2 GiB in all, at most 12 blocks of 3.25 MiB are live at once.
    assert result["peak_held"] < 80 * MIB


def test_thread_exit_destructors_may_allocate_and_free(scenarios):
    result = scenarios.run("frees_as_threads_end")
    assert result["leaked"] == result["held_after_trim"] == 0


def test_exit_handlers_and_other_threads_may_allocate_during_exit(scenarios):
    for _ in range(5):
        assert scenarios.run("frees_during_exit")["exit_handler_ran"]


def test_a_thread_is_never_cancelled_inside_the_heap(scenarios):
    result = scenarios.same_as_plain("cancellation")
    assert result["finished"]
    assert result["cancelled"]


def test_the_heap_works_on_the_smallest_thread_stack(scenarios):
    assert scenarios.same_as_plain("smallest_stack")["joined"]
