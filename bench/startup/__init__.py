"""Constructing and loading a large model. See docs/performance/startup.md."""
