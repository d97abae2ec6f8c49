# As programs use them, through the shared libraries.
trimtab_add_test(fills_test SOURCES fills_test.cpp USES trimtab::trimtab)

trimtab_add_test(fill_methods_test SOURCES methods_test.cpp USES trimtab_fill)

# Never built. Without it, clang-tidy would give the example the core's flags, and so no exceptions.
add_library(fills_example OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/fills.cpp)
target_link_libraries(fills_example PRIVATE trimtab::trimtab)
