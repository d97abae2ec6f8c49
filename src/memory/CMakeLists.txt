# The policy and its bookkeeping, which have no state of the process. The other heaps share them.
trimtab_add_layer(runs
  SOURCES claim.cpp node_pool.cpp page_heap.cpp page_stock.cpp placement.cpp run_table.cpp
  USES trimtab_os)

trimtab_add_layer(memory
  SOURCES
    core.cpp
    dense_writes.cpp
    density_forecast.cpp
    failure.cpp
    glibc_heap.cpp
    glibc_model.cpp
    heap_core.cpp
    heap_registry.cpp
    heap_upkeep.cpp
    host_source.cpp
    housekeeper.cpp
    huge_page_policy.cpp
    malloc_heap.cpp
    malloc_heap_budget.cpp
    referrals.cpp
    rounds.cpp
    slab_store.cpp
    sparing_writes.cpp
    thread_caches.cpp
  USES trimtab_own_threads trimtab_runs)

trimtab_add_part(simulated_device
  SOURCES device/simulated_device.cpp device/simulated_mappings.cpp
  USES trimtab_runs)
add_subdirectory(resources)
add_subdirectory(device_heap)
target_sources(trimtab PRIVATE host_resource.cpp)
add_subdirectory(cuda)
