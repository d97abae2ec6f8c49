# cmake -S examples/libtorch -B build/llama -DCMAKE_PREFIX_PATH=$HOME/.local -DLIBTORCH=FOLDER
cmake_minimum_required(VERSION 3.22)
project(llama LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(trimtab 0.1 REQUIRED COMPONENTS torch)
  include(../libtorch.cmake)
endif()

add_executable(llama llama.cpp)
target_compile_features(llama PRIVATE cxx_std_20)
target_link_libraries(llama PRIVATE trimtab::torch libtorch)
