# Apart from the rest of the layer, since the preloaded library links it and must get no state.
trimtab_add_layer(exec
  SOURCES obstacle.cpp preload_list.cpp program_file.cpp
  USES ${CMAKE_DL_LIBS})
