"""The heap against other allocators. See docs/performance/memory.md."""
