# cmake -S examples/csharp/native -B build/layers -DLIBTORCH=FOLDER
cmake_minimum_required(VERSION 3.22)
project(layers LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  include(../../libtorch.cmake)
endif()

add_library(layers MODULE layers.cpp)
target_compile_features(layers PRIVATE cxx_std_20)
target_link_libraries(layers PRIVATE libtorch)
