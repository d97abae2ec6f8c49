find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(TBB CONFIG REQUIRED)
add_executable(fills_bench fills_bench.cpp)
target_link_libraries(fills_bench PRIVATE trimtab::trimtab OpenMP::OpenMP_CXX TBB::tbb)
