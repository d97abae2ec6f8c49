find_package(OpenMP QUIET COMPONENTS CXX)
find_package(TBB CONFIG QUIET)
find_library(TRIMTAB_PTHREADPOOL pthreadpool)
if(NOT OpenMP_CXX_FOUND OR NOT TBB_FOUND OR NOT TRIMTAB_PTHREADPOOL)
  message(STATUS "The pool's benchmark is left out: it needs OpenMP, oneTBB and pthreadpool "
    "(Debian and Ubuntu: libtbb-dev, libpthreadpool-dev).")
  return()
endif()

add_executable(pool_bench loops.cpp pool_bench.cpp)
target_link_libraries(pool_bench
  PRIVATE trimtab::trimtab trimtab_os OpenMP::OpenMP_CXX TBB::tbb ${TRIMTAB_PTHREADPOOL})
