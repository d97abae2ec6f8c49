"""Every case. Step counts give 3 to 5 seconds of work on two cores under a fast allocator."""

from bench.memory import inputs
from bench.memory.cases import WITHOUT_TORCH, Bystander, Micro, Workload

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
        lambda setup: ["c++", "-O2", "-S", "-o", "-", inputs.cpp_source(setup.inputs_dir)],
        pairs=6,
    ),
    Bystander(
        "git",
        lambda setup: ["git", "--git-dir", inputs.git_repository(setup.inputs_dir), "log", "-p"],
        pairs=10,
    ),
    Bystander(
        "python-loop", lambda setup: [setup.python, "-m", "bench.workloads.small_objects"], pairs=10
    ),
)
START_UP = Bystander("start-up", lambda _: ["true"], pairs=50)

PAIRS = Micro("micro-pairs", "same|mixed")
SCALING = Micro("micro-scaling", "(among|any)-(small|large)")

CASES: tuple[Workload | Bystander | Micro, ...] = (
    *WORKLOADS,
    *BYSTANDERS,
    START_UP,
    PAIRS,
    SCALING,
)
