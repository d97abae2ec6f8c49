trimtab_add_layer(os
  SOURCES
    cgroup.cpp
    cpus.cpp
    elf_loader.cpp
    elf_object.cpp
    elf_slot.cpp
    line_reader.cpp
    machine.cpp
    lock.cpp
    own_memory.cpp
    residency.cpp
    size_text.cpp
    system.cpp
    text.cpp
    thread.cpp
    write.cpp
  USES Threads::Threads ${CMAKE_DL_LIBS})
