"""Every case. Step counts give 3 to 5 seconds of work on two cores under a fast allocator."""

import sys

from bench import inputs
from bench.cases import WITHOUT_TORCH, Bystander, Case, Micro, Workload

MODELS = (
    Workload("resnet50", "resnet_inference", steps=8),
    Workload("bert", "bert_inference", steps=8),
    Workload("gpt2", "gpt2_training", steps=8),
)
WORKLOADS = (
    *MODELS,
    Workload("bert-full", "bert_inference", steps=4, full_size=True),
    Workload("gpt2-full", "gpt2_training", steps=2, full_size=True),
    Workload("dataloader", "loader_training", steps=2, forks=True),
    Workload(
        "onnx",
        "onnx_inference",
        steps=12,
        arguments=lambda directory: [inputs.onnx_model(directory)],
        entrants=WITHOUT_TORCH,
    ),
    Workload("numpy", "numpy_arithmetic", steps=100, entrants=WITHOUT_TORCH),
)

BYSTANDERS = (
    Bystander(
        "compiler",
        lambda directory: ["c++", "-O2", "-S", "-o", "-", inputs.cpp_source(directory)],
        pairs=6,
    ),
    Bystander(
        "git",
        lambda directory: ["git", "--git-dir", inputs.git_repository(directory), "log", "--patch"],
        pairs=10,
    ),
    Bystander(
        "python-loop", lambda _: [sys.executable, "-m", "bench.workloads.small_objects"], pairs=10
    ),
)
START_UP = Bystander("start-up", lambda _: ["true"], pairs=50)

PAIRS = Micro("micro-pairs", "same|mixed")
SCALING = Micro("micro-scaling", "(among|any)-(small|large)")

CASES: tuple[Case, ...] = (*WORKLOADS, *BYSTANDERS, START_UP, PAIRS, SCALING)
