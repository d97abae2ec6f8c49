trimtab_add_layer(os
  SOURCES
    cgroup.cpp
    line_reader.cpp
    machine.cpp
    text.cpp
  USES Threads::Threads ${CMAKE_DL_LIBS})
