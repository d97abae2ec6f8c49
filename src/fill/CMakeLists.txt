trimtab_add_layer(fill
  SOURCES
    contest.cpp
    copy.cpp
    counters.cpp
    dense.cpp
    eye.cpp
    fill.cpp
    layout.cpp
    overlap.cpp
    stores.cpp
    strided_copy.cpp
    strided_set.cpp
  USES trimtab_tensor trimtab_parallel)

add_subdirectory(random)
