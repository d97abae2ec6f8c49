"""Runs a small convolutional network in ONNX Runtime, and prints a digest of its outputs."""

import hashlib
import json

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(1)
weights = {"w1": (32, 3, 3, 3), "w2": (4, 32, 1, 1)}
graph = helper.make_graph(
    [
        helper.make_node("Conv", ["x", "w1"], ["features"]),
        helper.make_node("Erf", ["features"], ["gate"]),
        helper.make_node("Mul", ["features", "gate"], ["gated"]),
        helper.make_node("Conv", ["gated", "w2"], ["y"]),
    ],
    "network",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, 130, 130])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 4, 128, 128])],
    [
        numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
        for name, shape in weights.items()
    ],
)
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

digest = hashlib.sha256()
for arena in (True, False):
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = arena
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    for batch in (1, 16, 5):
        (y,) = session.run(None, {"x": random.standard_normal((batch, 3, 130, 130), np.float32)})
        digest.update(y)
print(json.dumps({"digest": digest.hexdigest()}))
