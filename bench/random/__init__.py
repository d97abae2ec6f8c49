"""Random fills, beside PyTorch's and beside a plain write of the same bytes."""
