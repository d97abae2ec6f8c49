"""Ordinary programs that Trimtab was not tuned for. Each takes the size of its team of threads."""
