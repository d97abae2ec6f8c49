trimtab_add_layer(parallel
  SOURCES
    pool.cpp
  USES trimtab_os)
