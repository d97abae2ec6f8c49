"""Every case. On two cores a step takes about 0.05 to 0.5 s, which is short against the drift."""

from bench.threads.cases import NO_THREADS, ONE_THREAD, PLAIN, TRIMTAB, Workload

_AGAINST_PLAIN = (PLAIN, ONE_THREAD, TRIMTAB)
_AGAINST_NO_THREADS = (NO_THREADS, TRIMTAB)


def _loop(
    name: str, contenders: tuple[str, ...], loop: str, steps: int, calls: int, jobs: int = 1
) -> Workload:
    arguments = (*loop.split(), "--calls", str(calls))
    return Workload(name, contenders, "small_operations", steps, arguments, calls, jobs)


EYES = [_loop(f"eye-{side}", _AGAINST_PLAIN, f"eye {side}", 6, 8000) for side in (181, 182, 256)]

WAITS = [
    _loop("wait-add", _AGAINST_PLAIN, "add 65536 --wait 0.001", 2, 250),
    _loop("wait-matmul", _AGAINST_PLAIN, "matmul 128 --wait 0.001", 2, 250),
]

# Few calls, since two spinning teams on two cores can be thirty times as slow as one.
TWO_JOBS = _loop("two-jobs", _AGAINST_PLAIN, "mlp 256", 4, 20, jobs=2)

ALONE = [
    Workload("resnet50", _AGAINST_NO_THREADS, "resnet_inference", steps=4),
    Workload("bert", _AGAINST_NO_THREADS, "bert_inference", steps=4),
    Workload("gpt2", _AGAINST_NO_THREADS, "gpt2_training", steps=4),
    _loop("mlp", _AGAINST_NO_THREADS, "mlp 256", 20, 25),
    _loop("mixed-sizes", _AGAINST_NO_THREADS, f"mixed-sizes {2**22}", 16, 200),
    _loop("mixed-rows", _AGAINST_NO_THREADS, f"mixed-rows {2**16}", 16, 200),
    *(
        _loop(
            f"medium-{size}k", _AGAINST_NO_THREADS, f"elementwise {size << 10}", 16, 2**17 // size
        )
        for size in (48, 128, 512, 2048)
    ),
]

WORKLOADS = [*EYES, *WAITS, TWO_JOBS, *ALONE]
