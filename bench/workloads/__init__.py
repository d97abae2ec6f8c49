"""Ordinary programs that know nothing of Trimtab. Run one with `python -m`."""
