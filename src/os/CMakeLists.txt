trimtab_add_layer(os
  SOURCES
    text.cpp
  USES Threads::Threads ${CMAKE_DL_LIBS})
