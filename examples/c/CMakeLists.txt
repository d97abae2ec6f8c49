cmake_minimum_required(VERSION 3.22)
project(heap LANGUAGES C)

find_package(trimtab 0.1 REQUIRED)
add_executable(heap heap.c)
target_link_libraries(heap PRIVATE trimtab::trimtab)
add_executable(loops loops.c)
target_link_libraries(loops PRIVATE trimtab::trimtab)
