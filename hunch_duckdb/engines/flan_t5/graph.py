"""Building an ONNX graph from a checkpoint's weights, with no training library.

Each graph takes `ids`, a batch of token ids of one length. Weights have 8 bits, and activations are quantized
row by row, so that no row's result depends on its batch.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weight = NDArray[np.float32]

_BLOCK = 64
_TINY = np.float32(1e-20)
_FARTHEST = 1024
DISTANCES = np.arange(-_FARTHEST, _FARTHEST + 1)
"""Between two tokens. Both models treat greater distances like these."""


def ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


class Graph:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, config: Mapping[str, Any], tensor: Callable[[str], Weight]) -> None:
        self.config, self.tensor = config, tensor
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self.shape = self.op("Shape", "ids")
        self.length = self.op("Gather", self.shape, np.int64(1))
        self.positions = self.op("Range", np.int64(0), self.length, np.int64(1))

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is an earlier output's name, or else a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, [output := f"n{len(self._nodes)}"], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), name := f"c{len(self._constants)}"))
        return name

    def weight(self, name: str) -> Weight:
        return self.tensor(f"{name}.weight")

    def embed(self, name: str) -> str:
        """The batch's tokens, laid end to end as the rows of one matrix."""
        rows = self.op("Gather", self.weight(name).astype(np.float16), self.op("Reshape", "ids", ints(-1)))
        return self.op("Cast", rows, to=TensorProto.FLOAT)

    def by_distance(self, table: NDArray[np.int64], distances: str) -> str:
        """`table` has an entry for each of `DISTANCES`."""
        clipped = self.op("Clip", distances, np.int64(-_FARTHEST), np.int64(_FARTHEST))
        return self.op("Gather", table, self.op("Add", clipped, np.int64(_FARTHEST)))

    def split_heads(self, x: str, heads: int, *, transposed: bool = False) -> str:
        split = self.op("Reshape", x, self.op("Concat", self.shape, ints(heads, -1), axis=0))
        return self.op("Transpose", split, perm=[0, 2, 3, 1] if transposed else [0, 2, 1, 3])

    def attend(self, scores: str, values: str, width: int) -> str:
        mixed = self.op("MatMul", self.op("Softmax", scores), values)
        return self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), ints(-1, width))

    def fast_linear(self, x: str, *weights: Weight) -> list[str]:
        """With one scale for each token. Weights keep to 7 bits, or AVX2's sums would saturate."""
        op, middle = self.op, np.uint8(128)
        scale = op("Add", op("Div", op("ReduceMax", op("Abs", x), ints(-1)), np.float32(127)), _TINY)
        scales = op("Reshape", scale, ints(-1))
        quantized = op("QuantizeLinear", x, scales, op("Expand", middle, op("Shape", scales)), axis=0)
        outputs = []
        for weight in weights:
            steps = np.abs(weight).max(axis=1) / 63 + _TINY
            inputs = (quantized, np.rint(weight.T / steps).astype(np.int8), np.float32(1), steps, middle)
            outputs.append(op("Mul", op("MatMulIntegerToFloat", *inputs, domain="com.microsoft"), scale))
        return outputs

    def exact_linear(self, x: str, *weights: Weight) -> list[str]:
        """With a scale for each block of a row. It is slower, but outliers do not spoil it."""
        outputs = []
        for weight in weights:
            blocks = weight.reshape(len(weight), -1, _BLOCK)
            steps = np.abs(blocks).max(axis=2) / 127 + _TINY
            quantized = (np.rint(blocks / steps[..., None]) + 128).astype(np.uint8)
            sizes = {"N": weight.shape[0], "K": weight.shape[1], "bits": 8, "block_size": _BLOCK}
            outputs.append(
                self.op("MatMulNBits", x, quantized, steps, domain="com.microsoft", accuracy_level=4, **sizes)
            )
        return outputs

    def save(self, hidden: str, logits: str, path: Path) -> None:
        ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["rows", "length"])
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (hidden, logits)]
        model = helper.make_model(
            helper.make_graph(self._nodes, "model", [ids], outputs, self._constants),
            opset_imports=[helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)],
            ir_version=11,
        )
        # The weights go in a file of their own, because the larger sizes pass ONNX's limit of 2 GB.
        onnx.save(model, path, save_as_external_data=True, location="weights.bin")
