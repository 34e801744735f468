import numpy as np
import pytest

from judgekit.imaging.transforms import decode_image
from judgekit.report.contact_sheet import render_contact_sheet_png, render_region_overlay
from tests.report.factories import INJECTION_TEXT


def make_solid_image(color, height=40, width=40):
    return np.full((height, width, 4), (*color, 255), np.uint8)


@pytest.mark.slow
def test_contact_sheet_includes_images_of_any_shape_and_caption():
    colors = [(200, 10 * index, 0) for index in range(7)]
    tiles = [
        (INJECTION_TEXT, f"髪\n{INJECTION_TEXT} " * 50, make_solid_image(color, 10 + 300 * index))
        for index, color in enumerate(colors)
    ]
    sheet = decode_image(render_contact_sheet_png(tiles))
    assert all((sheet[..., :3] == color).all(axis=2).sum() > 1000 for color in colors)


def test_overlay_is_gray_outside_the_region():
    mask = np.zeros((40, 40), np.float32)
    mask[:, :20] = 1
    overlay = render_region_overlay(make_solid_image((200, 40, 40)), mask)
    assert tuple(overlay[300, 100]) == (200, 40, 40, 255)
    assert len(set(overlay[300, 500, :3])) == 1
