# Makes the target `libtorch` from the folder in LIBTORCH, which may be a pip-installed torch.
# find_package(Torch) does as well, but asks for a CUDA toolkit if libtorch is a CUDA build.
if(NOT EXISTS "${LIBTORCH}/lib/libtorch_cpu.so")
  message(FATAL_ERROR "There is no lib/libtorch_cpu.so in LIBTORCH, which is '${LIBTORCH}'.")
endif()

add_library(libtorch INTERFACE IMPORTED)
target_include_directories(libtorch INTERFACE
  ${LIBTORCH}/include ${LIBTORCH}/include/torch/csrc/api/include)
target_link_libraries(libtorch INTERFACE ${LIBTORCH}/lib/libtorch_cpu.so ${LIBTORCH}/lib/libc10.so)
