"""Builders of minimal layered files."""

import io
import zipfile

import numpy as np
from PIL import Image
from psd_tools.api.layers import PixelLayer

RED, GREEN, BLUE, GRAY = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255), (128, 128, 128, 255)
TRANSPARENT = (0, 0, 0, 0)


def make_row_image(*colors):
    return Image.fromarray(np.array([colors], np.uint8))


def get_first_row(pixels):
    return [tuple(pixel) if pixel[3] else TRANSPARENT for pixel in pixels[0].tolist()]


def write_layer_directory(directory, layers):
    for name, colors in layers.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        make_row_image(*colors).save(directory / name)
    return directory


def write_ora(directory, xml, size=(4, 1), **images):
    with zipfile.ZipFile(directory / "art.ora", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("stack.xml", f'<image w="{size[0]}" h="{size[1]}"><stack>{xml}</stack></image>')
        for name, image in images.items():
            buffer = io.BytesIO()
            image.save(buffer, "PNG")
            archive.writestr(f"{name}.png", buffer.getvalue())
    return directory / "art.ora"


def add_psd_layer(parent, name, image, left=0, top=0, **settings):
    layer = PixelLayer.frompil(image, parent, name, top, left)
    for key, value in settings.items():
        setattr(layer, key, value)
    return layer


def save_psd(document, directory):
    document.save(directory / "art.psd")
    return directory / "art.psd"
