trimtab_add_layer(events
  SOURCES
    accounts.cpp
    allocations.cpp
    blocks.cpp
    bursts.cpp
    census.cpp
    compiles.cpp
    guards.cpp
    identity.cpp
    output.cpp
    recorder.cpp
    regions.cpp
    sampler.cpp
    spans.cpp
    tallies.cpp
    timeline.cpp
  USES trimtab_own_threads trimtab_stacks trimtab_xxhash)
# One unit builds in a fraction of the time, and lets the hooks' paths be inlined.
set_target_properties(trimtab_events PROPERTIES UNITY_BUILD ON)
target_compile_options(trimtab_events PRIVATE $<$<CONFIG:Release>:-O2>)
