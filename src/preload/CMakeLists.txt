add_library(trimtab_preload_objects OBJECT family.cpp limits.cpp malloc.cpp malloc_statistics.cpp mapping.cpp)

# Operator new reaches malloc by itself, unless another preloaded allocator defines it. Exporting it
# always would also hide the operators that a Python extension defines for itself.
add_library(trimtab_preload MODULE $<TARGET_OBJECTS:trimtab_preload_objects>)
add_library(trimtab_preload_new MODULE $<TARGET_OBJECTS:trimtab_preload_objects> new.cpp)
add_dependencies(trimtab_preload trimtab_preload_new)

foreach(target IN ITEMS trimtab_preload_objects trimtab_preload trimtab_preload_new)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  # Otherwise the compiler may turn this library's own code into calls of what it defines.
  target_compile_options(${target} PRIVATE -fno-builtin -fsized-deallocation)
  target_link_libraries(${target} PRIVATE trimtab_core trimtab_glibc_only ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON UNITY_BUILD OFF)
endforeach()
