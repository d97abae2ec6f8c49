trimtab_add_layer(parallel
  SOURCES
    crew.cpp
    job.cpp
    pool.cpp
    size.cpp
    stats.cpp
    worker.cpp
    worker_thread.cpp
  USES trimtab_own_threads)
