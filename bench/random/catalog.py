"""What the suite and the program that it starts both know."""

PYTORCH = "pytorch"
TRIMTAB = "trimtab"
WRITE = "write"
# The same methods on one thread.
ALONE = {"trimtab-1": TRIMTAB, "write-1": WRITE}

WARM = "warm"
FRESH = "fresh"
SIZES = "sizes"
CONTENDERS = {
    WARM: (PYTORCH, TRIMTAB, WRITE, *ALONE),
    FRESH: (PYTORCH, TRIMTAB, WRITE),
    SIZES: (PYTORCH, TRIMTAB, WRITE),
}

KINDS = [
    f"{operation} {dtype}"
    for operation in ("uniform_", "normal_")
    for dtype in ("float32", "float64", "bfloat16", "float16")
]
MODEL_KINDS = ["uniform_ bfloat16", "normal_ bfloat16"]
SKIP = "skip"

# A weight of Llama 3.1 8B's feed-forward layers.
ROWS = 14336
COLUMNS = 4096
LENGTHS = [4**power for power in range(5, 13)]
# Up to that weight, and the same model's embedding.
SKIP_LENGTHS = [2**10, 2**15, 2**20, 2**24, ROWS * COLUMNS, 128256 * COLUMNS]


def at_length(kind: str, length: int) -> str:
    return f"{kind} {length}"
