"""Architecture and checkpoint tensor names of each supported transformer."""

from dataclasses import dataclass, replace

GRAPH_VERSION = 4  # increment when the output of vit_graph changes


@dataclass(frozen=True)
class LayerNames:
    """Tensor names of one transformer layer in the published checkpoint."""

    prefix: str
    attention_norm: str
    query_key_value: tuple[str, str, str]
    attention_out: str
    mlp_norm: str
    layer_scales: tuple[str, str] | None = None  # DINOv2 scales the attention and MLP residuals


@dataclass(frozen=True)
class EncoderConfig:
    """Source, architecture and input normalization of one transformer encoder."""

    name: str
    repository: str
    revision: str  # pinned commit, so that an update on the hub changes no score
    hidden_size: int
    head_count: int
    layer_names: LayerNames
    final_norm: str
    activation: str  # an ONNX Runtime operator
    epsilon: float = 1e-6
    layer_count: int = 12
    # Later layers are quantized to int8, as far as the output keeps a cosine of 0.99 with the published model's.
    unquantized_layer_count: int = 12
    patch_size_px: int = 0  # 0 for a text encoder
    grid_size: int = 0  # patches along one side
    pixel_mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    pixel_std: tuple[float, float, float] = (0.5, 0.5, 0.5)

    @property
    def versioned_id(self) -> str:
        """Return "repository@revision", with the revision shortened to 12 characters."""
        return f"{self.repository}@{self.revision[:12]}"

    @property
    def input_side_px(self) -> int:
        """Return the side of the square input image, in pixels."""
        return self.patch_size_px * self.grid_size


SIGLIP = EncoderConfig(
    name="siglip",
    repository="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    hidden_size=768,
    head_count=12,
    layer_names=LayerNames(
        "vision_model.encoder.layers",
        "layer_norm1",
        ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        "self_attn.out_proj",
        "layer_norm2",
    ),
    final_norm="vision_model.post_layernorm",
    activation="FastGelu",
    unquantized_layer_count=2,
    patch_size_px=16,
    grid_size=14,
)
SIGLIP_TEXT = replace(
    SIGLIP,
    name="siglip-text",
    layer_names=replace(SIGLIP.layer_names, prefix="text_model.encoder.layers"),
    final_norm="text_model.final_layer_norm",
    unquantized_layer_count=12,
    patch_size_px=0,
    grid_size=0,
)
DINOV2 = EncoderConfig(
    name="dinov2",
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    hidden_size=384,
    head_count=6,
    layer_names=LayerNames(
        "encoder.layer",
        "norm1",
        ("attention.attention.query", "attention.attention.key", "attention.attention.value"),
        "attention.output.dense",
        "norm2",
        ("layer_scale1.lambda1", "layer_scale2.lambda1"),
    ),
    final_norm="layernorm",
    activation="Gelu",
    unquantized_layer_count=1,
    patch_size_px=14,
    grid_size=16,
    pixel_mean=(0.485, 0.456, 0.406),
    pixel_std=(0.229, 0.224, 0.225),
)
OWLVIT = replace(
    SIGLIP,
    name="owlvit",
    repository="google/owlvit-base-patch32",
    revision="cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    layer_names=replace(SIGLIP.layer_names, prefix="owlvit.vision_model.encoder.layers"),
    final_norm="owlvit.vision_model.post_layernorm",
    activation="QuickGelu",
    epsilon=1e-5,
    unquantized_layer_count=0,
    patch_size_px=32,
    grid_size=24,
    pixel_mean=(0.48145466, 0.4578275, 0.40821073),
    pixel_std=(0.26862954, 0.26130258, 0.27577711),
)

IMAGE_ENCODER_CONFIGS = {config.name: config for config in (SIGLIP, DINOV2)}
PROMPT_TOKEN_COUNT = 64
