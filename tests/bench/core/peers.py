"""The same reductions in NumPy, PyTorch, JAX and ONNX Runtime, each the way its users write it.

A peer is a function of (array, op, axes). It does whatever can be done ahead of time, and returns
the call to be timed, or raises one of UNSUPPORTED.
"""

import jax
import jax.numpy as jnp
import ml_dtypes  # noqa: F401  It teaches NumPy the name "bfloat16".
import numpy as np
import onnx
import onnxruntime
import torch
from bridge import THREADS
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

jax.config.update("jax_enable_x64", True)
torch.set_num_threads(THREADS)
onnxruntime.set_default_logger_severity(4)

VERSIONS = {
    "NumPy": np.__version__,
    "PyTorch": torch.__version__,
    "JAX": jax.__version__,
    "ONNX Runtime": onnxruntime.__version__,
}
UNSUPPORTED = (onnxruntime_errors.NotImplemented, onnxruntime_errors.InvalidGraph)


def with_numpy(x, op, axes):
    def logsumexp():
        peak = x.max(axes, keepdims=True)
        peak[~np.isfinite(peak)] = 0
        return np.log(np.exp(x - peak).sum(axes)) + peak.squeeze(axes)

    if op == "logsumexp":
        return logsumexp
    if op == "l2":
        return lambda: np.linalg.vector_norm(x, axis=axes)
    return lambda: getattr(np, op)(x, axes[0] if op == "argmax" else axes)


def with_torch(x, op, axes):
    if x.dtype.name == "bfloat16":
        tensor = torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(x)
    function = (
        torch.linalg.vector_norm if op == "l2" else getattr(torch, {"max": "amax"}.get(op, op))
    )
    options = {"correction": 0} if op in ("var", "std") else {}
    return lambda: function(tensor, dim=axes[0] if op in ("argmax", "prod") else axes, **options)


def with_jax(x, op, axes):
    function = {"logsumexp": jax.nn.logsumexp, "l2": jnp.linalg.vector_norm}.get(op) or getattr(
        jnp, op
    )
    on_device = jax.device_put(x)
    compiled = jax.jit(lambda a: function(a, axis=axes[0] if op == "argmax" else axes))
    compiled = compiled.lower(on_device).compile()
    return lambda: compiled(on_device).block_until_ready()


def _onnx_nodes(op, axes):
    node = onnx.helper.make_node
    if op == "argmax":
        return [node("ArgMax", ["x"], ["y"], axis=axes[0], keepdims=0)]
    if op in ("var", "std"):
        return [
            node("ReduceMean", ["x", "axes"], ["mean"], keepdims=1),
            node("Sub", ["x", "mean"], ["deviations"]),
            node("Mul", ["deviations", "deviations"], ["squares"]),
            node("ReduceMean", ["squares", "axes"], ["variance"], keepdims=0),
            node("Sqrt" if op == "std" else "Identity", ["variance"], ["y"]),
        ]
    name = "Reduce" + {"logsumexp": "LogSumExp"}.get(op, op.capitalize())
    return [node(name, ["x", "axes"], ["y"], keepdims=0, noop_with_empty_axes=1)]


def with_onnxruntime(x, op, axes):
    helper = onnx.helper
    graph = helper.make_graph(
        _onnx_nodes(op, axes),
        op,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(np.array(axes, np.int64), "axes")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    # Its threads would otherwise spin on through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"x": x})[0]


PEERS = dict(zip(VERSIONS, (with_numpy, with_torch, with_jax, with_onnxruntime), strict=True))


def to_numpy(result):
    if isinstance(result, torch.Tensor):
        return (result.float() if result.dtype == torch.bfloat16 else result).numpy()
    return np.asarray(result)
