"""Measures Trimtab against other allocators. See docs/performance.md."""
