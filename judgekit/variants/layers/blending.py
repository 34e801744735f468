"""Alpha compositing of two images with a layer's blend mode."""

import numpy as np
from PIL import Image, ImageChops

from judgekit.imaging.arrays import Float32Array
from judgekit.imaging.color import encode_srgb_gamma
from judgekit.variants.layers.tree import BLEND_MODES, DESTINATION_IN, DESTINATION_OUT, Layer

_NORMALIZED_LEVELS = np.arange(256, dtype=np.float32) / 255
_LINEAR_LEVELS = np.where(
    _NORMALIZED_LEVELS > 0.04045, ((_NORMALIZED_LEVELS + 0.055) / 1.055) ** 2.4, _NORMALIZED_LEVELS / 12.92
)


def apply_opacity(alpha: Image.Image, opacity: float) -> Image.Image:
    """Return the channel `alpha` scaled by `opacity`, which is from 0 to 1."""
    return alpha.point([round(level * opacity) for level in range(256)])


def composite_over(below: Image.Image, above: Image.Image, layer: Layer) -> Image.Image:
    """Return `above` composited over `below` with the blend settings of `layer`. May modify `below`."""
    if layer.blend_mode in (DESTINATION_IN, DESTINATION_OUT):
        retained_alpha = (
            above.getchannel("A") if layer.blend_mode == DESTINATION_IN else ImageChops.invert(above.getchannel("A"))
        )
        below.putalpha(ImageChops.multiply(below.getchannel("A"), retained_alpha))
        return below
    alpha = below.getchannel("A") if layer.preserves_alpha or layer.adjustment else None
    if alpha:
        below.putalpha(255)
    if layer.uses_linear_light:
        result = _composite_in_linear_light(below, above, layer)
    else:
        if layer.blend_mode in BLEND_MODES:
            above = float_array_to_image(_apply_blend_mode(to_float_array(below), to_float_array(above), layer))
        result = Image.alpha_composite(below, above)
    if alpha:
        result.putalpha(alpha)
    return result


def to_float_array(image: Image.Image) -> Float32Array:
    """Convert an 8-bit image to an array of values from 0 to 1."""
    return np.asarray(image, np.float32) / 255


def float_array_to_image(values: Float32Array) -> Image.Image:
    """Convert an array of values from 0 to 1 to an 8-bit image, clipping values outside that range."""
    return Image.fromarray(np.rint(values.clip(0, 1) * 255).astype(np.uint8))


def _composite_in_linear_light(below: Image.Image, above: Image.Image, layer: Layer) -> Image.Image:
    backdrop, source = (
        np.dstack([_LINEAR_LEVELS.take(pixels[..., :3]), _NORMALIZED_LEVELS.take(pixels[..., 3])])
        for pixels in (np.asarray(below), np.asarray(above))
    )
    source = _apply_blend_mode(backdrop, source, layer) if layer.blend_mode in BLEND_MODES else source
    source_alpha = source[..., 3:]
    alpha = source_alpha + backdrop[..., 3:] * (1 - source_alpha)
    colors = backdrop[..., :3] + (source[..., :3] - backdrop[..., :3]) * (source_alpha / np.maximum(alpha, 1e-6))
    return float_array_to_image(np.dstack([encode_srgb_gamma(colors), alpha]))


def _apply_blend_mode(backdrop: Float32Array, source: Float32Array, layer: Layer) -> Float32Array:
    """Recolor `source` in place, so that normal compositing over `backdrop` gives the layer's blend mode."""
    from psd_tools.composite.blend import BLEND_FUNC
    from psd_tools.constants import BlendMode

    blended = BLEND_FUNC[BlendMode[layer.blend_mode.upper().replace(" ", "_")]](backdrop[..., :3], source[..., :3])
    blend_weight = backdrop[..., 3:]
    if layer.uses_aseprite_blending:
        blend_weight = blend_weight * (1 + (1 - blend_weight) * source[..., 3:])
    source[..., :3] += blend_weight * (blended - source[..., :3])
    return source
