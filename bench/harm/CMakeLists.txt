find_package(Threads REQUIRED)
add_executable(harm_runner runner.c)
target_compile_definitions(harm_runner PRIVATE _GNU_SOURCE)
# The compiler must not remove an allocation, or assume anything of a block that was never written.
target_compile_options(harm_runner PRIVATE -fno-builtin)
target_link_libraries(harm_runner PRIVATE Threads::Threads)
