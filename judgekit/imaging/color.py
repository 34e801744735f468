"""Conversion between sRGB and CIELAB (D65), and color differences."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.imaging.arrays import ByteArray, FloatArray, IndexArray
from judgekit.imaging.transforms import Mask, Pixels, Rgb

type Lab = NDArray[np.float32]  # any shape whose last axis is L*, a*, b*

_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_TO_XYZ = (_SRGB_TO_XYZ / _SRGB_TO_XYZ.sum(axis=1, keepdims=True)).T.astype(np.float32)  # white becomes 1, 1, 1
_FROM_XYZ = np.linalg.inv(_TO_XYZ)
_TO_LAB = np.array([[0, 500, 0], [116, -500, 200], [0, 0, -200]], np.float32)
_FROM_LAB = np.linalg.inv(_TO_LAB)
_LINEAR_THRESHOLD = 6 / 29  # below this, CIELAB uses a linear function instead of the cube root


def _linearize_srgb(levels: FloatArray) -> FloatArray:
    return np.where(levels > 10.31475, ((levels / 255 + 0.055) / 1.055) ** 2.4, levels / (255 * 12.92))


_LINEAR_BY_LEVEL = _linearize_srgb(np.arange(256.0)).astype(np.float32)


def to_lab(colors: ArrayLike) -> Lab:
    """Convert RGB or RGBA in 0..255, of any shape, to CIELAB. Alpha is ignored."""
    rgb = np.asarray(colors)[..., :3]
    linear = _LINEAR_BY_LEVEL.take(rgb) if rgb.dtype == np.uint8 else _linearize_srgb(rgb.astype(np.float32))
    xyz = linear.reshape(-1, 3) @ _TO_XYZ
    compressed = np.where(xyz > _LINEAR_THRESHOLD**3, np.cbrt(xyz) - 4 / 29, xyz / (3 * _LINEAR_THRESHOLD**2))
    return np.asarray(compressed @ _TO_LAB, np.float32).reshape(rgb.shape)


def from_lab(lab: FloatArray) -> NDArray[np.uint8]:
    """Convert CIELAB to 8-bit sRGB. An out-of-gamut color keeps its hue and lightness, and loses chroma."""
    colors = np.array(lab, np.float32).reshape(-1, 3)
    colors[:, 0] = colors[:, 0].clip(0, 100)
    linear = _to_linear_rgb(colors)
    out_of_gamut = np.flatnonzero(~_is_in_gamut(linear))
    if len(out_of_gamut):
        target, chroma_scale = colors[out_of_gamut], np.zeros(len(out_of_gamut), np.float32)
        for step in 0.5 ** np.arange(1, 10, dtype=np.float32):
            chroma_scale += step * _is_in_gamut(_to_linear_rgb(_scale_chroma(target, chroma_scale + step)))
        linear[out_of_gamut] = _to_linear_rgb(_scale_chroma(target, chroma_scale))
    return np.asarray(np.rint(encode_srgb_gamma(linear) * 255), np.uint8).reshape(lab.shape)


def encode_srgb_gamma[T: np.floating](linear: NDArray[T]) -> NDArray[T]:
    """Convert linear light to gamma-encoded sRGB, both from 0 to 1."""
    linear = linear.clip(0, 1)
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def _to_linear_rgb(lab: FloatArray) -> FloatArray:
    compressed = lab @ _FROM_LAB + 4 / 29
    return np.asarray(
        np.where(
            compressed > _LINEAR_THRESHOLD,
            compressed * compressed * compressed,
            (compressed - 4 / 29) * 3 * _LINEAR_THRESHOLD**2,
        )
        @ _FROM_XYZ
    )


def _is_in_gamut(linear: FloatArray) -> NDArray[np.bool_]:
    in_range = (linear > -1e-4) & (linear < 1.003)  # the range that still rounds to 0..255
    return in_range[:, 0] & in_range[:, 1] & in_range[:, 2]


def _scale_chroma(lab: FloatArray, factor: FloatArray) -> FloatArray:
    return np.column_stack([lab[:, 0], lab[:, 1] * factor, lab[:, 2] * factor])


def to_complex_chroma(lab: FloatArray) -> NDArray[np.complexfloating]:
    """Return a* + i b*: the modulus is chroma and the argument is hue, so multiplication scales and rotates them."""
    return np.asarray(lab[..., 1] + 1j * lab[..., 2])


def compose_lab(lightness: FloatArray, complex_chroma: NDArray[np.complexfloating]) -> Lab:
    """Return CIELAB colors from L* and a* + i b*."""
    return np.stack([lightness, complex_chroma.real, complex_chroma.imag], axis=-1, dtype=np.float32)


def fit_chroma_factor(source: FloatArray, target: FloatArray, weights: FloatArray, regularization: float) -> complex:
    """Return the least-squares factor from the complex chroma of the `source` colors to that of `target` (CIELAB).

    `regularization`, in squared chroma, biases the factor toward 1 for grays, which have no chroma to scale.
    """
    before, after = to_complex_chroma(source), to_complex_chroma(target)
    covariance, variance = weights @ (after * before.conj()), weights @ abs(before) ** 2
    return complex((covariance + regularization) / (variance + regularization))


def quantize_colors(rgb: ByteArray) -> IndexArray:
    """Return a histogram bin in 0..4095 for each RGB color, from the 4 highest bits of each channel."""
    return np.asarray((rgb >> 4) @ np.array([256, 16, 1]))


def compute_delta_e(first: ArrayLike, second: ArrayLike) -> FloatArray:
    """Return the CIEDE2000 difference between CIELAB colors. About 1 is just noticeable side by side."""
    lab1, lab2 = np.asarray(first, np.float64), np.asarray(second, np.float64)
    a_scale = 1.5 - 0.5 * _compute_chroma_weight((abs(to_complex_chroma(lab1)) + abs(to_complex_chroma(lab2))) / 2)
    complex1, complex2 = (lab[..., 1] * a_scale + 1j * lab[..., 2] for lab in (lab1, lab2))
    chroma1, chroma2 = abs(complex1), abs(complex2)
    hue1, hue2 = np.angle(complex1, deg=True) % 360, np.angle(complex2, deg=True) % 360
    hue_difference = hue2 - hue1
    hue_difference -= 360 * np.sign(hue_difference) * (abs(hue_difference) > 180)
    chroma, hue = (chroma1 + chroma2) / 2, (hue1 + hue_difference / 2) % 360
    midgray_offset_squared = ((lab1[..., 0] + lab2[..., 0]) / 2 - 50) ** 2
    harmonics = ((-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.20, 4, -63))
    hue_weight = 1 + sum(
        amplitude * np.cos(np.radians(frequency * hue + phase)) for amplitude, frequency, phase in harmonics
    )
    lightness_term = (lab2[..., 0] - lab1[..., 0]) / (
        1 + 0.015 * midgray_offset_squared / np.sqrt(20 + midgray_offset_squared)
    )
    chroma_term = (chroma2 - chroma1) / (1 + 0.045 * chroma)
    hue_term = (
        2 * np.sqrt(chroma1 * chroma2) * np.sin(np.radians(hue_difference / 2)) / (1 + 0.015 * chroma * hue_weight)
    )
    rotation = -2 * _compute_chroma_weight(chroma) * np.sin(np.radians(60) * np.exp(-(((hue - 275) / 25) ** 2)))
    return np.asarray(np.sqrt(lightness_term**2 + chroma_term**2 + hue_term**2 + rotation * chroma_term * hue_term))


def _compute_chroma_weight(chroma: FloatArray) -> FloatArray:
    return np.sqrt(chroma**7 / (chroma**7 + 25.0**7))


def to_hex(rgb: Sequence[float] | FloatArray) -> str:
    """Return the color as #rrggbb, with each channel rounded."""
    return "#" + "".join(f"{round(float(level)):02x}" for level in rgb[:3])


def compute_mean_color(pixels: Pixels, mask: Mask) -> Rgb:
    """Return the mean RGB color, weighted by `mask` and alpha. Black if all weights are zero."""
    inside = mask > 0
    colors = pixels[inside].astype(np.float64)
    weights = mask[inside] * colors[:, 3]
    red, green, blue = (round(level) for level in weights @ colors[:, :3] / (weights.sum() or 1))
    return red, green, blue
