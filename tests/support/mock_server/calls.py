"""The record of a request to the mock server, validation helpers, and a judge that compares colors."""

import io
from dataclasses import dataclass, field

from PIL import Image


@dataclass
class RecordedCall:
    """One vote or image generation request that passed validation."""

    api: str  # responses, chat, messages, ollama, edits or comfyui
    model: str
    headers: dict  # with lower-case names
    body: bytes
    images: list = field(default_factory=list)
    text: str = ""
    is_batched: bool = False
    mask: bytes | None = None  # generators only
    fields: dict = field(default_factory=dict)  # generators only: the form, or the graph
    provider: str | None = None  # gemini, openrouter, azure, foundry or bedrock, for a call to its route


class RequestRejectedError(Exception):
    """The real service would reject this request."""

    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.status, self.code = status, code


def require_condition(condition, message, status=400, code=None):
    """Raise RequestRejectedError unless `condition` is true."""
    if not condition:
        raise RequestRejectedError(message, status, code)


def require_known_keys(mapping, allowed_keys):
    """Raise RequestRejectedError if `mapping` has a key that is not in the space-separated `allowed_keys`."""
    unknown_keys = set(mapping) - set(allowed_keys.split())
    require_condition(not unknown_keys, f"Unknown parameter: {sorted(unknown_keys)}", code="unknown_parameter")


def judge_by_colors(call):
    """Return "same" if the two images' color histograms overlap by over 70%. This passes ordinary controls."""
    first, second = (_compute_color_histogram(image) for image in call.images[:2])
    return (
        "same" if sum(min(fraction, second.get(color, 0)) for color, fraction in first.items()) > 0.7 else "different"
    )


def _compute_color_histogram(data):
    """Return the fraction of the non-white pixels that has each quantized color."""
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", (128, 128))
    quantized = image.convert("RGB").resize((96, 96), Image.Resampling.NEAREST).point(lambda value: value // 43)
    counts = {color: count for count, color in quantized.getcolors() if color != (5, 5, 5)}
    total = sum(counts.values())
    return {color: count / total for color, count in counts.items()}
