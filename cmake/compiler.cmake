# The language, warnings, instrumentation and output directories of every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion)
# GCC leaves this out of -Wconversion for C++, and Clang should judge the same code alike.
add_compile_options(-Wno-sign-conversion)

if(TRIMTAB_SANITIZER)
  if(NOT TRIMTAB_SANITIZER MATCHES "^(address|undefined|address,undefined|thread)$")
    message(FATAL_ERROR
      "TRIMTAB_SANITIZER is '${TRIMTAB_SANITIZER}'. "
      "Choose address, undefined, address,undefined or thread.")
  endif()
  add_compile_options(
    -fsanitize=${TRIMTAB_SANITIZER} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TRIMTAB_SANITIZER})
endif()

if(TRIMTAB_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "TRIMTAB_FUZZ needs Clang. Run `make fuzz`, which installs it.")
  endif()
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
