"""Zero, fill, copy and eye against serial libc, OpenMP and oneTBB."""
