cmake_minimum_required(VERSION 3.22)
project(heap LANGUAGES CXX)

find_package(trimtab 0.1 REQUIRED)
add_executable(heap heap.cpp)
target_link_libraries(heap PRIVATE trimtab::trimtab)
add_executable(loops loops.cpp)
target_link_libraries(loops PRIVATE trimtab::trimtab)
