add_executable(allocation_bench allocation_bench.cpp)
target_link_libraries(allocation_bench PRIVATE trimtab::trimtab benchmark::benchmark)
