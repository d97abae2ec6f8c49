"""The allocators that are compared, and how each is switched on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.environment import plain_environment
from bench.suite import Setup

TRIMTAB = "trimtab"
GLIBC = "glibc"
MIMALLOC = "mimalloc"
TORCH_THP = "torch-thp"

_TUNED_GLIBC = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}"
_TUNED_JEMALLOC = (
    "oversize_threshold:1,background_thread:true,metadata_thp:auto,"
    "dirty_decay_ms:-1,muzzy_decay_ms:-1,thp:always"
)


@dataclass(frozen=True)
class Contender:
    name: str
    library: str  # How the name of the file that must serve malloc starts.
    variables: Mapping[str, str] = field(default_factory=dict)
    tuning_check: str | None = (
        None  # The check in bench.memory.probe that proves the variables work.
    )

    def environment(self) -> dict[str, str]:
        return {**plain_environment(), **self.variables}

    def command(self, setup: Setup, program: Sequence[str], stats: Path | None = None) -> list[str]:
        if self.name != TRIMTAB:
            return list(program)
        options = ["--stats", str(stats)] if stats else []
        return setup.trimtab_run(program, *options)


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
