trimtab_add_layer(hooks
  SOURCES
    enable.cpp
    heap_hooks.cpp
    imports.cpp
    listed_libraries.cpp
    load_watch.cpp
    patch_object.cpp
    process.cpp
    replacements.cpp
    served_libraries.cpp
    settings.cpp
    stats_file.cpp
    trampolines.cpp
  USES trimtab_fill trimtab_memory trimtab_parallel trimtab_random)
