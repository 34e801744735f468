"""Helpers that construct an ONNX graph from nodes, constants and linear layers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from judgekit.imaging.arrays import Float32Array

CONTRIB_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators
_GELU_NEGATIVE_BOUND = np.float32(0.171)  # GELU(x) >= -0.171 for every x


@dataclass(frozen=True)
class LinearLayer:
    """The affine map `x @ weight + bias`. Consecutive layers are folded into one before they are added to a graph."""

    weight: Float32Array
    bias: Float32Array

    def compose_with(self, next_layer: LinearLayer) -> LinearLayer:
        """Return the layer that applies this layer and then `next_layer`."""
        return LinearLayer(self.weight @ next_layer.weight, self.bias @ next_layer.weight + next_layer.bias)

    def fold_input_scaling(self, gain: Float32Array, shift: Float32Array) -> LinearLayer:
        """Return the layer that applies this layer to `x * gain + shift`."""
        return LinearLayer(gain[:, None] * self.weight, shift @ self.weight + self.bias)

    def scale_output(self, gain: Float32Array) -> LinearLayer:
        """Return the layer whose output is this layer's multiplied by `gain`."""
        return LinearLayer(self.weight * gain, self.bias * gain)


def build_rotation_layers(width: int) -> tuple[LinearLayer, LinearLayer]:
    """Return a fixed random rotation of `width` channels, and its inverse.

    The rotation spreads outlier channels over all channels, so that int8 has enough precision for each. It preserves
    the all-ones direction, so it commutes with layer normalization.
    """
    rng = np.random.default_rng(0)
    first, second = (np.linalg.qr(np.c_[np.ones(width), rng.normal(size=(width, width - 1))]).Q for _ in range(2))
    rotation, zero_bias = (first @ second.T).astype(np.float32), np.zeros(width, np.float32)
    return LinearLayer(rotation, zero_bias), LinearLayer(rotation.T, zero_bias)


class OnnxGraphBuilder:
    """Accumulates the nodes, constants and inputs of an ONNX graph. Tensors are passed and returned by name."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []

    def add_input(self, name: str, element_type: int, shape: list[int | str]) -> str:
        """Add a graph input. A string in `shape` names a dynamic dimension."""
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def add_constant(self, values: ArrayLike) -> str:
        """Add `values` as an initializer."""
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output."""
        return self.add_multi_output_node(operator, 1, *inputs, **attributes)[0]

    def add_multi_output_node(self, operator: str, output_count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Add a node with `output_count` outputs."""
        outputs = [f"{operator}{len(self._nodes)}.{index}" for index in range(output_count)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def add_layer_norm(self, x: str, width: int, epsilon: float) -> str:
        """Add a layer normalization with unit gain and no bias."""
        return self.add_node("LayerNormalization", x, self.add_constant(np.ones(width, np.float32)), epsilon=epsilon)

    def add_linear(self, x: str, layer: LinearLayer) -> str:
        """Add `layer` as a float32 matrix product."""
        return self.add_node(
            "Add", self.add_node("MatMul", x, self.add_constant(layer.weight)), self.add_constant(layer.bias)
        )

    def add_quantized_linear(self, x: str, layer: LinearLayer) -> str:
        """Add `layer` as an int8 product: several times faster than float32, and accurate unless `x` has outliers."""
        scale = np.maximum(np.abs(layer.weight).max(axis=0), 1e-12) / 127
        weight = self.add_constant(np.round(layer.weight / scale).astype(np.int8))
        inputs = x, weight, self.add_constant(scale), "", self.add_constant(layer.bias)
        return self.add_node("DynamicQuantizeMatMul", *inputs, domain=CONTRIB_DOMAIN)

    def add_row_quantized_linear(self, x: str, layer: LinearLayer) -> str:
        """Add `layer` as an int8 product with one scale per token, for GELU outputs, which have outlier tokens."""
        row_range = self.add_node(
            "Add", self.add_node("ReduceMax", x, self.add_constant([-1])), self.add_constant(_GELU_NEGATIVE_BOUND)
        )
        product = self.add_quantized_linear(
            self.add_node("Div", x, row_range), LinearLayer(layer.weight, np.zeros_like(layer.bias))
        )
        return self.add_node("Add", self.add_node("Mul", product, row_range), self.add_constant(layer.bias))

    def serialize_model(self, outputs: list[str]) -> bytes:
        """Return the serialized ONNX model that has the float32 tensors `outputs`."""
        graph = helper.make_graph(
            self._nodes,
            "tower",
            self._inputs,
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString())
