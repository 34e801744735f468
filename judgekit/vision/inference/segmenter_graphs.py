"""Build SAM 2.1 (Hiera tiny) as two ONNX graphs: an image encoder and a prompt decoder."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from onnx import TensorProto
from safetensors import SafetensorError, safe_open

from judgekit.imaging.arrays import Float32Array
from judgekit.records.errors import make_input_error
from judgekit.vision.inference.model_configs import DINOV2
from judgekit.vision.inference.onnx_builder import CONTRIB_DOMAIN, LinearLayer, OnnxGraphBuilder

_DECODER_WIDTH = 256
_WINDOW_SIZES = (8, 8, 4, 4, 14, 0, 14, 0, 14, 0, 14, 7)  # per block; 0 is global attention
_DOWNSAMPLING_BLOCKS = (1, 3, 10)  # the blocks that halve the grid and double the width
_HEAD_WIDTH = 96


def build_sam_graph(component: str, side_px: int, weights_path: Path) -> bytes:
    """Return the serialized graph of `component`, which is "encoder" or "decoder".

    `side_px` must be a multiple of 224, so that every attention window divides its grid. Raises InputError if
    `weights_path` does not contain the model's weights.
    """
    try:
        with safe_open(weights_path, "numpy") as tensors:
            builder_class = _SamEncoderBuilder if component == "encoder" else _SamDecoderBuilder
            return builder_class(side_px, lambda name: np.asarray(tensors.get_tensor(name), np.float32)).build_model()
    except (SafetensorError, ValueError, TypeError) as error:
        raise make_input_error(f"does not contain the weights of SAM 2.1 tiny ({error})", weights_path) from None


class _SamGraphBuilder:
    def __init__(self, side_px: int, read_tensor: Callable[[str], Float32Array]) -> None:
        self.side_px, self.read_tensor, self.graph = side_px, read_tensor, OnnxGraphBuilder()

    def read_linear(self, name: str) -> LinearLayer:
        """Read a linear layer or a 1x1 convolution from the checkpoint."""
        weight = self.read_tensor(f"{name}.weight")
        return LinearLayer(weight.reshape(len(weight), -1).T, self.read_tensor(f"{name}.bias"))

    def add_linear(self, x: str, name: str) -> str:
        return self.graph.add_linear(x, self.read_linear(name))

    def add_layer_norm(self, x: str, name: str, epsilon: float = 1e-6) -> str:
        gain, shift = (self.graph.add_constant(self.read_tensor(f"{name}.{suffix}")) for suffix in ("weight", "bias"))
        return self.graph.add_node("LayerNormalization", x, gain, shift, epsilon=epsilon)

    def add_sum(self, first: str, second: str) -> str:
        return self.graph.add_node("Add", first, second)

    def add_gelu(self, x: str) -> str:
        return self.graph.add_node("Gelu", x, domain=CONTRIB_DOMAIN)

    def add_reshape(self, x: str, *shape: int) -> str:
        return self.graph.add_node("Reshape", x, self.graph.add_constant(shape))

    def add_axis_swap(self, x: str, first: int, second: int, third: int, fourth: int) -> str:
        """Reshape `x` to four axes and swap the middle two, which both partitions and merges attention windows."""
        return self.graph.add_node("Transpose", self.add_reshape(x, first, second, third, fourth), perm=[0, 2, 1, 3])

    def add_attention(self, query: str, key: str, value: str, head_count: int) -> str:
        return self.graph.add_node("MultiHeadAttention", query, key, value, num_heads=head_count, domain=CONTRIB_DOMAIN)


class _SamEncoderBuilder(_SamGraphBuilder):
    """Builds the graph from RGB bytes to features at 1/16, 1/8 and 1/4 resolution, with one row per position."""

    def build_model(self) -> bytes:
        graph, grid_size, width = self.graph, self.side_px // 4, _HEAD_WIDTH
        x, stages = self._add_patch_embedding(), []
        for index, window_size in enumerate(_WINDOW_SIZES):
            prefix = f"vision_encoder.backbone.blocks.{index}."
            normalized = self.add_layer_norm(x, prefix + "layer_norm1")
            is_downsampling = index in _DOWNSAMPLING_BLOCKS
            attended = self._add_attention_block(
                normalized, prefix, grid_size, window_size or grid_size, width, is_downsampling
            )
            if is_downsampling:
                stages.append(x)
                x = self._add_max_pool(
                    self.add_linear(normalized, prefix + "proj"), grid_size, 2 * width, grid_size // 2
                )
                grid_size, width = grid_size // 2, 2 * width
            x = self.add_sum(x, attended)
            hidden = self.add_gelu(
                self.add_linear(self.add_layer_norm(x, prefix + "layer_norm2"), prefix + "mlp.proj_in")
            )
            x = self.add_sum(x, self.add_linear(hidden, prefix + "mlp.proj_out"))
        neck = [self.read_linear(f"vision_encoder.neck.convs.{level}") for level in range(4)]
        rows, columns = np.mgrid[: 2 * grid_size, : 2 * grid_size] // 2
        upsampled = graph.add_node(
            "Gather", graph.add_linear(x, neck[0]), graph.add_constant((rows * grid_size + columns).ravel()), axis=1
        )
        no_prompt_embedding = self.read_tensor("no_memory_embedding") + self.read_tensor(
            "prompt_encoder.no_mask_embed.weight"
        )
        outputs = [
            self.add_sum(
                self.add_sum(upsampled, graph.add_linear(stages[2], neck[1])), graph.add_constant(no_prompt_embedding)
            ),
            graph.add_linear(stages[1], neck[2].compose_with(self.read_linear("mask_decoder.conv_s1"))),
            graph.add_linear(stages[0], neck[3].compose_with(self.read_linear("mask_decoder.conv_s0"))),
        ]
        return graph.serialize_model(outputs)

    def _add_patch_embedding(self) -> str:
        graph, grid_size, prefix = self.graph, self.side_px // 4, "vision_encoder.backbone."
        mean, std = (
            graph.add_constant(np.array(rgb, np.float32) * 255) for rgb in (DINOV2.pixel_mean, DINOV2.pixel_std)
        )
        x = graph.add_node(
            "Cast", graph.add_input("square", TensorProto.UINT8, [self.side_px, self.side_px, 3]), to=TensorProto.FLOAT
        )
        x = graph.add_node("Div", graph.add_node("Sub", x, mean), std)
        x = graph.add_node("Transpose", self.add_reshape(x, 1, self.side_px, self.side_px, 3), perm=[0, 3, 1, 2])
        kernel = (
            graph.add_constant(self.read_tensor(f"{prefix}patch_embed.projection.{suffix}"))
            for suffix in ("weight", "bias")
        )
        x = graph.add_node("Conv", x, *kernel, strides=[4, 4], pads=[3] * 4)
        planes = [
            cv2.resize(plane, (grid_size, grid_size), interpolation=cv2.INTER_CUBIC)
            for plane in self.read_tensor(prefix + "pos_embed")[0]
        ]
        positions = np.stack(planes) + np.tile(
            self.read_tensor(prefix + "pos_embed_window"), (grid_size // 8, grid_size // 8)
        )
        x = self.add_reshape(self.add_sum(x, graph.add_constant(positions)), 1, _HEAD_WIDTH, -1)
        return graph.add_node("Transpose", x, perm=[0, 2, 1])

    def _add_attention_block(
        self, x: str, prefix: str, grid_size: int, window_size: int, width: int, is_downsampling: bool
    ) -> str:
        window_count = grid_size // window_size
        x = self.add_reshape(
            self.add_axis_swap(x, window_count, window_size, window_count, -1), window_count**2, window_size**2, width
        )
        qkv_layer = self.read_linear(prefix + "attn.qkv")
        layers = map(LinearLayer, np.split(qkv_layer.weight, 3, axis=1), np.split(qkv_layer.bias, 3), strict=True)
        query, key, value = (self.graph.add_linear(x, layer) for layer in layers)
        if is_downsampling:
            query = self._add_max_pool(query, window_size, 2 * width, window_size // 2)
            window_size, width = window_size // 2, 2 * width
        x = self.add_attention(query, key, value, width // _HEAD_WIDTH)
        return self.add_linear(
            self.add_reshape(self.add_axis_swap(x, window_count, window_count, window_size, -1), 1, -1, width),
            prefix + "attn.proj",
        )

    def _add_max_pool(self, x: str, grid_size: int, width: int, pooled_size: int) -> str:
        """Add 2x2 max pooling."""
        x = self.graph.add_node(
            "Max",
            *self.graph.add_multi_output_node(
                "Split", 2, self.add_reshape(x, -1, 2 * grid_size * width), axis=1, num_outputs=2
            ),
        )
        x = self.graph.add_node(
            "Max",
            *self.graph.add_multi_output_node("Split", 2, self.add_reshape(x, -1, 2 * width), axis=1, num_outputs=2),
        )
        return self.add_reshape(x, -1, pooled_size**2, width)


class _SamDecoderBuilder(_SamGraphBuilder):
    """Builds the graph from features and points in [0, 1] to four masks at 1/4 resolution and their scores."""

    def build_model(self) -> bytes:
        graph, grid_size = self.graph, self.side_px // 16
        coordinates = (np.mgrid[:grid_size, :grid_size][::-1].reshape(2, -1).T.astype(np.float32) + 0.5) / grid_size
        prompt_tokens, positions = (
            self._add_prompt_tokens(),
            self._add_fourier_features(graph.add_constant(coordinates)),
        )
        image, middle, fine = (
            graph.add_input(name, TensorProto.FLOAT, [1, (grid_size * scale) ** 2, width])
            for name, scale, width in (("coarse", 1, _DECODER_WIDTH), ("middle", 2, 64), ("fine", 4, 32))
        )
        tokens = prompt_tokens
        for layer_index in range(2):
            prefix = f"mask_decoder.transformer.layers.{layer_index}."
            positioned_tokens = self.add_sum(tokens, prompt_tokens) if layer_index else tokens
            self_attended = self._add_attention_block(
                prefix + "self_attn", positioned_tokens, positioned_tokens, tokens
            )
            tokens = self.add_layer_norm(
                self.add_sum(tokens, self_attended) if layer_index else self_attended, prefix + "layer_norm1", 1e-5
            )
            positioned_image = self.add_sum(image, positions)
            token_update = self._add_attention_block(
                prefix + "cross_attn_token_to_image", self.add_sum(tokens, prompt_tokens), positioned_image, image
            )
            tokens = self.add_layer_norm(self.add_sum(tokens, token_update), prefix + "layer_norm2", 1e-5)
            mlp_output = self._add_mlp(tokens, prefix + "mlp", "proj_in")
            tokens = self.add_layer_norm(self.add_sum(tokens, mlp_output), prefix + "layer_norm3", 1e-5)
            image_update = self._add_attention_block(
                prefix + "cross_attn_image_to_token", positioned_image, self.add_sum(tokens, prompt_tokens), tokens
            )
            image = self.add_layer_norm(self.add_sum(image, image_update), prefix + "layer_norm4", 1e-5)
        prefix = "mask_decoder.transformer."
        token_update = self._add_attention_block(
            prefix + "final_attn_token_to_image",
            self.add_sum(tokens, prompt_tokens),
            self.add_sum(image, positions),
            image,
        )
        tokens = self.add_layer_norm(self.add_sum(tokens, token_update), prefix + "layer_norm_final_attn", 1e-5)

        def add_output_head(token_index: int, name: str) -> str:
            selected_token = graph.add_node("Gather", tokens, graph.add_constant([token_index]), axis=1)
            return self._add_mlp(selected_token, f"mask_decoder.{name}", "proj_in", "layers.0")

        image = self.add_sum(self._add_upsampling(image, "upscale_conv1", grid_size), middle)
        image = self.add_gelu(self.add_layer_norm(image, "mask_decoder.upscale_layer_norm"))
        image = self.add_gelu(self.add_sum(self._add_upsampling(image, "upscale_conv2", 2 * grid_size), fine))
        mask_weights = graph.add_node(
            "Concat", *(add_output_head(2 + index, f"output_hypernetworks_mlps.{index}") for index in range(4)), axis=1
        )
        masks = graph.add_node("MatMul", mask_weights, graph.add_node("Transpose", image, perm=[0, 2, 1]))
        outputs = [
            self.add_reshape(masks, 4, 4 * grid_size, 4 * grid_size),
            graph.add_node("Sigmoid", add_output_head(1, "iou_prediction_head")),
        ]
        return graph.serialize_model(outputs)

    def _add_prompt_tokens(self) -> str:
        graph = self.graph
        points = graph.add_input("points", TensorProto.FLOAT, ["count", 2])
        point_labels = graph.add_input("kinds", TensorProto.INT64, ["count"])
        point_labels = graph.add_node(
            "Gather", graph.add_constant(self.read_tensor("prompt_encoder.point_embed.weight")), point_labels
        )
        names = ("obj_score_token", "iou_token", "mask_tokens")
        output_tokens = graph.add_constant(
            np.concatenate([self.read_tensor(f"mask_decoder.{name}.weight") for name in names])
        )
        padding_token = graph.add_constant(self.read_tensor("prompt_encoder.not_a_point_embed.weight"))
        return self.add_reshape(
            graph.add_node(
                "Concat",
                output_tokens,
                self.add_sum(self._add_fourier_features(points), point_labels),
                padding_token,
                axis=0,
            ),
            1,
            -1,
            _DECODER_WIDTH,
        )

    def _add_fourier_features(self, points: str) -> str:
        frequencies = np.float32(2 * np.pi) * self.read_tensor("shared_image_embedding.positional_embedding")
        angles = self.graph.add_linear(points, LinearLayer(2 * frequencies, -frequencies.sum(axis=0)))
        return self.graph.add_node(
            "Concat", self.graph.add_node("Sin", angles), self.graph.add_node("Cos", angles), axis=-1
        )

    def _add_attention_block(self, prefix: str, query: str, key: str, value: str) -> str:
        query, key, value = (
            self.add_linear(x, f"{prefix}.{letter}_proj") for x, letter in ((query, "q"), (key, "k"), (value, "v"))
        )
        return self.add_linear(self.add_attention(query, key, value, 8), f"{prefix}.o_proj")

    def _add_mlp(self, x: str, prefix: str, *hidden_layer_names: str) -> str:
        for name in hidden_layer_names:
            x = self.graph.add_node("Relu", self.add_linear(x, f"{prefix}.{name}"))
        return self.add_linear(x, f"{prefix}.proj_out")

    def _add_upsampling(self, x: str, name: str, grid_size: int) -> str:
        """Add a 2x2 transposed convolution, as a matrix product that yields four positions per input position."""
        weight, bias = (self.read_tensor(f"mask_decoder.{name}.{suffix}") for suffix in ("weight", "bias"))
        x = self.graph.add_linear(
            x, LinearLayer(weight.transpose(0, 2, 3, 1).reshape(len(weight), -1), np.tile(bias, 4))
        )
        return self.add_reshape(self.add_axis_swap(x, grid_size, grid_size, 2, -1), 1, -1, len(bias))
