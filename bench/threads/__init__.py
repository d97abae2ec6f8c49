"""The OpenMP hooks under unmodified PyTorch. See docs/performance/threads.md."""
