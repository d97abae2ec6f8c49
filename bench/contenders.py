"""The allocators that are compared, and how each is switched on."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

TRIMTAB = "trimtab"
GLIBC = "glibc"
MIMALLOC = "mimalloc"
TORCH_THP = "torch-thp"

# Settings that would tune one contender, or pin OpenBLAS to other kernels than it would choose.
_CLEARED_PREFIXES = (
    "GLIBC_TUNABLES",
    "LD_PRELOAD",
    "MALLOC_",
    "MIMALLOC_",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "TCMALLOC_",
    "THP_MEM_ALLOC_ENABLE",
    "TRIMTAB_",
)
_TUNED_GLIBC = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}"
_TUNED_JEMALLOC = (
    "oversize_threshold:1,background_thread:true,metadata_thp:auto,"
    "dirty_decay_ms:-1,muzzy_decay_ms:-1,thp:always"
)


def plain_environment() -> dict[str, str]:
    kept = {key: text for key, text in os.environ.items() if not key.startswith(_CLEARED_PREFIXES)}
    return {**kept, "PYTHONHASHSEED": "0"}


@dataclass(frozen=True)
class Contender:
    name: str
    library: str  # How the name of the file that must serve malloc starts.
    variables: Mapping[str, str] = field(default_factory=dict)
    tuning_check: str | None = None  # The check in bench.probe that proves the variables work.

    def environment(self) -> dict[str, str]:
        return {**plain_environment(), **self.variables}

    def command(
        self, build_dir: Path, program: Sequence[str], stats: Path | None = None
    ) -> list[str]:
        if self.name != TRIMTAB:
            return list(program)
        options = ["--stats", str(stats)] if stats else []
        return [str(build_dir / "bin/trimtab"), "run", *options, "--", *program]


CONTENDERS = (
    Contender(GLIBC, "libc.so"),
    Contender("glibc-tuned", "libc.so", {"GLIBC_TUNABLES": _TUNED_GLIBC}, "glibc"),
    Contender(TORCH_THP, "libc.so", {"THP_MEM_ALLOC_ENABLE": "1"}, "torch"),
    Contender("jemalloc", "libjemalloc", {"LD_PRELOAD": "libjemalloc.so.2"}),
    Contender(
        "jemalloc-tuned",
        "libjemalloc",
        {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": _TUNED_JEMALLOC},
        "jemalloc",
    ),
    Contender("tcmalloc", "libtcmalloc", {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}),
    Contender(MIMALLOC, "libmimalloc", {"LD_PRELOAD": "libmimalloc.so.2"}),
    Contender(TRIMTAB, "libtrimtab_preload"),
)
