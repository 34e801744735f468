"""Requests stay within the size limit of gateways."""

import io

import numpy as np
import pytest
from PIL import Image


@pytest.mark.slow
def test_large_canvas_requests_stay_under_5_mb_at_one_jpeg_quality(workspace):
    noise = np.random.default_rng(0).normal(128, 14, (2048, 2048, 3)).clip(0, 255).astype(np.uint8)
    workspace.save_image("grainy.png", Image.fromarray(noise), compress_level=0)
    workspace.write_flat_character('elements.finish.variants.grainy.image = "grainy.png"')
    protocol = workspace.directory / "protocol.toml"
    protocol.write_text(protocol.read_text().replace("size = 256", "size = 2048"))
    assert workspace.run_protocol().status == "valid"
    sent_images = [Image.open(io.BytesIO(image)) for call in workspace.server.calls for image in call.images]
    assert {image.size for image in sent_images} == {(2048, 2048)}
    assert len({str(image.quantization) for image in sent_images}) == 1
    assert 1e6 < max(len(call.body) for call in workspace.server.calls) < 5_000_000 / 2 + 500_000
