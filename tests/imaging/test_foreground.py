import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from judgekit.blinding.randomization import reframe_reference
from judgekit.imaging.foreground import GREY, compute_foreground_mask, isolate_figure
from judgekit.imaging.transforms import decode_image, flatten_alpha
from judgekit.vision.recognition.augmentation import augment_figure
from tests.support.flat_art import blind_image
from tests.support.planted_drift import recompress_image


def draw_disc():
    """Return an outlined white disc, 200 pixels in diameter, off center in a tall transparent image."""
    y, x = np.mgrid[:512, :320]
    distance = np.hypot(x - 140, y - 300)
    pixels = np.zeros((512, 320, 4), np.uint8)
    pixels[distance < 100] = 150, 20, 30, 255
    pixels[distance < 85] = 255
    return pixels


def assert_figure_is_disc(figure):
    height, width = figure.mask.shape
    assert width == pytest.approx(height, rel=0.05)
    assert figure.mask.mean() == pytest.approx(np.pi / 4, abs=0.04)
    assert tuple(figure.pixels[0, 0]) == (*GREY, 255)
    assert figure.pixels[height // 2, width // 2].min() > 245


def test_figure_is_segmented_by_alpha():
    assert isolate_figure(draw_disc()).segmentation_method == "alpha"
    assert_figure_is_disc(isolate_figure(draw_disc()))


@pytest.mark.parametrize("background", [(255, 255, 255), (243, 243, 243), (60, 140, 220), (0, 0, 0)])
@pytest.mark.parametrize("reframed", [False, True])
def test_plain_background_is_removed_despite_margins_and_jpeg_noise(background, reframed):
    source = recompress_image(flatten_alpha(draw_disc(), background), quality=80)
    figure = isolate_figure(decode_image(blind_image(reframe_reference(source, 3, 1024) if reframed else source)))
    assert figure.segmentation_method == "plain background"
    assert_figure_is_disc(figure)


def test_explicit_mask_of_any_size_takes_precedence():
    figure = isolate_figure(flatten_alpha(draw_disc(), (0, 90, 0)), (draw_disc()[::2, ::2, 3] / 255).astype(np.float32))
    assert figure.segmentation_method == "mask"
    assert_figure_is_disc(figure)


def test_scene_is_only_cropped_to_its_margins():
    scene = np.random.default_rng(0).integers(0, 200, (400, 200, 4), np.uint8) | np.array([0, 0, 0, 255], np.uint8)
    on_canvas = decode_image(blind_image(scene))
    assert compute_foreground_mask(on_canvas) is None
    figure = isolate_figure(on_canvas)
    assert figure.segmentation_method == "not possible"
    assert figure.mask.shape == pytest.approx((1024, 512), abs=24)


def test_gradient_background_is_not_segmented():
    sky = np.linspace(170, 200, 512).astype(np.uint8)[:, None, None].repeat(320, 1).repeat(4, 2)
    sky[..., 3] = 255
    assert compute_foreground_mask(np.where(draw_disc()[..., 3:] > 0, draw_disc(), sky)) is None


@given(arrays(np.uint8, st.tuples(st.integers(1, 24), st.integers(1, 24), st.just(4))))
def test_any_image_gives_opaque_figure_and_augmentations(pixels):
    figure = isolate_figure(pixels)
    for view in (figure, *augment_figure(figure)):
        assert view.mask.size and view.mask.shape == view.pixels.shape[:2]
        assert view.pixels[..., 3].min() == 255
