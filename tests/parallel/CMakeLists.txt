# As programs use it, through the shared libraries.
trimtab_add_test(parallel_test
  SOURCES
    faults_test.cpp
    loops_test.cpp
    plan_test.cpp
  USES trimtab::trimtab)
target_include_directories(parallel_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
