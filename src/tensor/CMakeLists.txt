# throwing.cpp belongs to the C++ library.
trimtab_add_layer(tensor
  SOURCES
    dtype.cpp
    encode.cpp
    refusal.cpp
    small_float.cpp
    view.cpp
  USES trimtab_memory)
