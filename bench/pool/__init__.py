"""The pool against OpenMP, oneTBB and pthreadpool. See docs/performance/pool.md."""
