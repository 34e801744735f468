"""The cache version of recognition results. This module imports no image library."""

from judgekit.vision.inference.model_configs import GRAPH_VERSION, IMAGE_ENCODER_CONFIGS, OWLVIT

MODEL_NAMES = ("siglip", "dinov2")
CACHE_VERSION = f"likeness-6 graph-{GRAPH_VERSION} " + " ".join(
    config.versioned_id for config in (*IMAGE_ENCODER_CONFIGS.values(), OWLVIT)
)
"""Part of the cache key of every embedding, score and vote. Increment its number whenever one could change."""
