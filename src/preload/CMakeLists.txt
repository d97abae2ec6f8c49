add_library(trimtab_preload MODULE family.cpp limits.cpp malloc.cpp mapping.cpp new.cpp)
target_include_directories(trimtab_preload PRIVATE ${PROJECT_SOURCE_DIR}/src)
# Otherwise the compiler may turn this library's own code into calls of what it defines.
target_compile_options(trimtab_preload PRIVATE -fno-builtin -fsized-deallocation)
target_link_libraries(trimtab_preload PRIVATE trimtab_core trimtab_glibc_only ${CMAKE_DL_LIBS})
set_target_properties(trimtab_preload PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
