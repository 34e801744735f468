"""Build ONNX graphs from published transformer weights. The models differ only in their embeddings and heads."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from onnx import TensorProto
from safetensors import SafetensorError, safe_open

from judgekit.imaging.arrays import Float32Array
from judgekit.records.errors import make_input_error
from judgekit.vision.inference.model_configs import DINOV2, OWLVIT, PROMPT_TOKEN_COUNT, SIGLIP, EncoderConfig
from judgekit.vision.inference.onnx_builder import CONTRIB_DOMAIN, LinearLayer, OnnxGraphBuilder, build_rotation_layers

MatmulBuilder = Callable[[str, LinearLayer], str]


def build_vit_graph(config: EncoderConfig, weights_path: Path) -> bytes:
    """Return the serialized ONNX graph of the encoder that `config` describes.

    An image encoder takes any number of patches as RGB bytes, with their position weights. The text encoder takes token
    ids. Raises InputError if `weights_path` does not contain the model's weights.
    """
    try:
        with safe_open(weights_path, "numpy") as tensors:
            builder = _VitGraphBuilder(config, lambda name: np.asarray(tensors.get_tensor(name), np.float32))
            add_model_by_name = {
                SIGLIP.name: builder.add_siglip,
                DINOV2.name: builder.add_dinov2,
                OWLVIT.name: builder.add_owlvit,
            }
            return builder.graph.serialize_model(add_model_by_name.get(config.name, builder.add_siglip_text)())
    except (SafetensorError, ValueError, TypeError) as error:
        raise make_input_error(f"does not contain the weights of {config.repository} ({error})", weights_path) from None


class _VitGraphBuilder:
    def __init__(self, config: EncoderConfig, read_tensor: Callable[[str], Float32Array]) -> None:
        self.config, self.read_tensor, self.graph = config, read_tensor, OnnxGraphBuilder()

    def add_siglip(self) -> list[str]:
        prefix = "vision_model.embeddings."
        positions = self.read_tensor(prefix + "position_embedding.weight") + self.read_tensor(
            prefix + "patch_embedding.bias"
        )
        patches = self._add_layer_norm(
            self._add_layers(self._add_patch_embedding(prefix + "patch_embedding", positions)), self.config.final_norm
        )
        return [self._add_attention_pooling(patches), patches]

    def add_dinov2(self) -> list[str]:
        config, projection = self.config, "embeddings.patch_embeddings.projection"
        positions = self.read_tensor("embeddings.position_embeddings")[0]
        trained_grid_size = round((len(positions) - 1) ** 0.5)
        planes = positions[1:].T.reshape(config.hidden_size, trained_grid_size, trained_grid_size)
        resized = np.stack(
            [cv2.resize(plane, (config.grid_size,) * 2, interpolation=cv2.INTER_CUBIC) for plane in planes]
        )
        x = self._add_patch_embedding(
            projection, resized.reshape(config.hidden_size, -1).T + self.read_tensor(f"{projection}.bias")
        )
        return self._add_encoder_outputs(
            self._prepend_class_token(self.read_tensor("embeddings.cls_token") + positions[0], x)
        )

    def add_owlvit(self) -> list[str]:
        """Add OWL-ViT, whose outputs per patch are a box offset, a class embedding, and the logit shift and scale."""
        graph, prefix = self.graph, "owlvit.vision_model."
        positions = self.read_tensor(prefix + "embeddings.position_embedding.weight")
        x = self._add_patch_embedding(prefix + "embeddings.patch_embedding", positions[1:])
        x = self._prepend_class_token(self.read_tensor(prefix + "embeddings.class_embedding") + positions[0], x)
        x = graph.add_node("Mul", *self._add_encoder_outputs(self._add_layer_norm(x, prefix + "pre_layernorm")))
        box = x = self._add_layer_norm(x, "layer_norm")
        for name in ("dense0", "dense1"):
            box = graph.add_node(
                "Gelu", graph.add_linear(box, self._read_linear(f"box_head.{name}")), domain=CONTRIB_DOMAIN
            )
        class_outputs = [
            graph.add_linear(x, self._read_linear(f"class_head.{output_name}"))
            for output_name in ("dense0", "logit_shift", "logit_scale")
        ]
        return [graph.add_linear(box, self._read_linear("box_head.dense2")), *class_outputs]

    def add_siglip_text(self) -> list[str]:
        graph, prefix = self.graph, "text_model.embeddings."
        tokens = graph.add_input("input", TensorProto.INT64, [1, PROMPT_TOKEN_COUNT])
        x = graph.add_node("Gather", graph.add_constant(self.read_tensor(prefix + "token_embedding.weight")), tokens)
        x = graph.add_node("Add", x, graph.add_constant(self.read_tensor(prefix + "position_embedding.weight")))
        last_token = graph.add_node(
            "Gather",
            self._add_layer_norm(self._add_layers(x), self.config.final_norm),
            graph.add_constant([-1]),
            axis=1,
        )
        return [graph.add_linear(last_token, self._read_linear("text_model.head"))]

    def _add_patch_embedding(self, projection: str, positions: Float32Array) -> str:
        """Add the patch projection, with pixel normalization folded in, and interpolated position embeddings."""
        graph, config = self.graph, self.config
        x = graph.add_input("input", TensorProto.UINT8, [1, "patches", config.patch_size_px**2 * 3])
        position_weights = graph.add_input("places", TensorProto.FLOAT, ["patches", config.grid_size**2])
        mean, std = (
            np.tile(np.array(rgb, np.float32), config.patch_size_px**2) for rgb in (config.pixel_mean, config.pixel_std)
        )
        weight = self.read_tensor(f"{projection}.weight").transpose(2, 3, 1, 0).reshape(len(mean), config.hidden_size)
        layer = LinearLayer(weight, np.zeros(config.hidden_size, np.float32))
        layer = layer.fold_input_scaling(np.reciprocal(255 * std, dtype=np.float32), -mean / std)
        x = graph.add_linear(graph.add_node("Cast", x, to=TensorProto.FLOAT), layer)
        return graph.add_node("Add", x, graph.add_node("MatMul", position_weights, graph.add_constant(positions)))

    def _prepend_class_token(self, class_token: Float32Array, patches: str) -> str:
        return self.graph.add_node("Concat", self.graph.add_constant(class_token.reshape(1, 1, -1)), patches, axis=1)

    def _add_encoder_outputs(self, x: str) -> list[str]:
        """Add the transformer layers and the final normalization, and return the class token and the patch tokens."""
        graph, x = self.graph, self._add_layer_norm(self._add_layers(x), self.config.final_norm)
        return [
            graph.add_node("Slice", x, *(graph.add_constant([bound]) for bound in slice_arguments))
            for slice_arguments in ((0, 1, 1), (1, 2**31, 1))
        ]

    def _add_layers(self, x: str) -> str:
        graph, config = self.graph, self.config
        for index in range(config.unquantized_layer_count):
            x = self._add_layer(x, self._read_layer_weights(index), graph.add_linear, graph.add_linear)
        if config.unquantized_layer_count == config.layer_count:
            return x
        rotation, inverse_rotation = build_rotation_layers(config.hidden_size)
        x = graph.add_linear(x, rotation)
        for index in range(config.unquantized_layer_count, config.layer_count):
            *input_layers, attention_out, mlp_out = self._read_layer_weights(index)
            rotated_layers = [
                *map(inverse_rotation.compose_with, input_layers),
                attention_out.compose_with(rotation),
                mlp_out.compose_with(rotation),
            ]
            x = self._add_layer(x, rotated_layers, graph.add_quantized_linear, graph.add_row_quantized_linear)
        return graph.add_linear(x, inverse_rotation)

    def _read_layer_weights(self, index: int) -> list[LinearLayer]:
        """Return the four linear layers that read the residual stream, then the two that write to it."""
        names = self.config.layer_names
        prefix = f"{names.prefix}.{index}."
        input_layers = [
            self._read_normalized_linear(prefix + names.attention_norm, prefix + name) for name in names.query_key_value
        ]
        output_layers = [self._read_linear(prefix + names.attention_out), self._read_linear(prefix + "mlp.fc2")]
        if names.layer_scales:
            output_layers = [
                layer.scale_output(self.read_tensor(prefix + gain))
                for layer, gain in zip(output_layers, names.layer_scales, strict=True)
            ]
        return [
            *input_layers,
            self._read_normalized_linear(prefix + names.mlp_norm, prefix + "mlp.fc1"),
            *output_layers,
        ]

    def _add_layer(
        self, x: str, weights: list[LinearLayer], add_matmul: MatmulBuilder, add_mlp_out_matmul: MatmulBuilder
    ) -> str:
        graph, config = self.graph, self.config
        query, key, value, mlp_in, attention_out, mlp_out = weights
        normalized = graph.add_layer_norm(x, config.hidden_size, config.epsilon)
        x = graph.add_node(
            "Add",
            x,
            add_matmul(
                self._add_attention(*(add_matmul(normalized, projection) for projection in (query, key, value))),
                attention_out,
            ),
        )
        normalized = graph.add_layer_norm(x, config.hidden_size, config.epsilon)
        hidden = graph.add_node(config.activation, add_matmul(normalized, mlp_in), domain=CONTRIB_DOMAIN)
        return graph.add_node("Add", x, add_mlp_out_matmul(hidden, mlp_out))

    def _add_attention_pooling(self, patches: str) -> str:
        """Add SigLIP's pooling head, which attends to the patches with one learned query."""
        graph, prefix = self.graph, "vision_model.head."
        weights = np.split(self.read_tensor(prefix + "attention.in_proj_weight").T, 3, axis=1)
        query, key, value = map(
            LinearLayer, weights, np.split(self.read_tensor(prefix + "attention.in_proj_bias"), 3), strict=False
        )
        probe = graph.add_constant(self.read_tensor(prefix + "probe") @ query.weight + query.bias)
        x = self._add_attention(probe, graph.add_linear(patches, key), graph.add_linear(patches, value))
        x = graph.add_linear(x, self._read_linear(prefix + "attention.out_proj"))
        normalized = graph.add_layer_norm(x, self.config.hidden_size, self.config.epsilon)
        hidden = graph.add_linear(normalized, self._read_normalized_linear(prefix + "layernorm", prefix + "mlp.fc1"))
        hidden = graph.add_node(self.config.activation, hidden, domain=CONTRIB_DOMAIN)
        return graph.add_node("Add", x, graph.add_linear(hidden, self._read_linear(prefix + "mlp.fc2")))

    def _add_attention(self, query: str, key: str, value: str) -> str:
        return self.graph.add_node(
            "MultiHeadAttention", query, key, value, num_heads=self.config.head_count, domain=CONTRIB_DOMAIN
        )

    def _add_layer_norm(self, x: str, name: str) -> str:
        gain, shift = (self.graph.add_constant(self.read_tensor(f"{name}.{suffix}")) for suffix in ("weight", "bias"))
        return self.graph.add_node("LayerNormalization", x, gain, shift, epsilon=self.config.epsilon)

    def _read_linear(self, name: str) -> LinearLayer:
        return LinearLayer(self.read_tensor(f"{name}.weight").T, self.read_tensor(f"{name}.bias"))

    def _read_normalized_linear(self, norm: str, name: str) -> LinearLayer:
        return self._read_linear(name).fold_input_scaling(
            self.read_tensor(f"{norm}.weight"), self.read_tensor(f"{norm}.bias")
        )
