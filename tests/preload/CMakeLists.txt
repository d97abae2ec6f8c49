# Ordinary programs for pytest to run with and without `trimtab run`. None of them links Trimtab.
# A sanitizer takes over malloc, which would leave the preloaded library nothing to do.
if(TRIMTAB_SANITIZER)
  return()
endif()

find_package(Threads REQUIRED)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})
# Their operators must not be inlined into their callers.
set(CMAKE_UNITY_BUILD OFF)
# The compiler must make each call as it is written, even one that is useless or wrong.
add_compile_options(-fno-builtin $<$<COMPILE_LANGUAGE:CXX>:-fsized-deallocation>
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-use-after-free>
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-sized-deallocation>)

add_library(preload_scenario_objects OBJECT
  scenarios/bad_frees.cpp
  scenarios/beside_glibc.cpp
  scenarios/blocks.cpp
  scenarios/changed_mappings.cpp
  scenarios/entry_points.cpp
  scenarios/forking.cpp
  scenarios/giving_back.cpp
  scenarios/kernel_view.cpp
  scenarios/limits.cpp
  scenarios/malloc_contract.cpp
  scenarios/moving_pages.cpp
  scenarios/pages.cpp
  scenarios/scenario.cpp
  scenarios/threads.cpp)
set_target_properties(preload_scenario_objects PROPERTIES UNITY_BUILD ON)
add_executable(preload_scenarios $<TARGET_OBJECTS:preload_scenario_objects>)

add_executable(preload_own_malloc programs/own_malloc.cpp)
add_executable(preload_own_new programs/every_new.cpp programs/own_new.cpp)
add_library(preload_new_library SHARED programs/own_new.cpp)
add_executable(preload_linked_new programs/every_new.cpp)
target_link_libraries(preload_linked_new PRIVATE preload_new_library)
add_executable(preload_plugin_host programs/plugin_host.c)
add_library(preload_plugin MODULE programs/plugin.cpp)
add_library(preload_plugin_with_new MODULE programs/plugin_with_new.cpp)
add_executable(preload_joining_pool programs/joining_pool.cpp)
add_library(preload_watcher MODULE programs/watcher.cpp)
add_library(preload_passing MODULE programs/passing_malloc.c)
add_custom_target(preload_programs DEPENDS preload_passing
  preload_scenarios preload_own_malloc preload_own_new preload_linked_new preload_plugin_host
  preload_plugin preload_plugin_with_new preload_joining_pool preload_watcher)

find_library(TRIMTAB_JEMALLOC NAMES jemalloc libjemalloc.so.2)
if(TRIMTAB_JEMALLOC)
  add_executable(preload_linked_jemalloc $<TARGET_OBJECTS:preload_scenario_objects>)
  target_link_libraries(preload_linked_jemalloc PRIVATE ${TRIMTAB_JEMALLOC})
  add_dependencies(preload_programs preload_linked_jemalloc)
endif()

# AddressSanitizer's runtime is a shared library by default with GCC, and linked in with Clang.
include(CheckLinkerFlag)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(asan_shared -fsanitize=address)
  set(asan_static -fsanitize=address -static-libasan)
else()
  set(asan_static -fsanitize=address)
endif()
foreach(variant IN ITEMS asan_shared asan_static)
  if(${variant})
    check_linker_flag(CXX "${${variant}}" trimtab_have_${variant})
  endif()
  if(trimtab_have_${variant})
    add_executable(preload_${variant} programs/sanitized.cpp)
    target_compile_options(preload_${variant} PRIVATE -fsanitize=address)
    target_link_options(preload_${variant} PRIVATE ${${variant}})
    add_dependencies(preload_programs preload_${variant})
  endif()
endforeach()
