import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from psd_tools import PSDImage
from psd_tools.api.layers import Group
from psd_tools.constants import BlendMode

from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import flatten_alpha
from judgekit.records.errors import InputError
from judgekit.variants.layers.loader import read_layers
from judgekit.variants.layers.variant_renderer import VariantRenderError
from tests.variants.layers.factories import (
    BLUE,
    GRAY,
    GREEN,
    RED,
    TRANSPARENT,
    add_psd_layer,
    get_first_row,
    make_row_image,
    save_psd,
    write_layer_directory,
    write_ora,
)


@pytest.fixture
def directory_stack(tmp_path):
    layers = {
        "1_body.png": [GRAY, GRAY, GRAY, TRANSPARENT],
        "2_head/6_hair.png": [RED, RED, TRANSPARENT, TRANSPARENT],
        "2_head/bow.png": [TRANSPARENT, TRANSPARENT, TRANSPARENT, GREEN],
        "10_hat.png": [BLUE, TRANSPARENT, TRANSPARENT, TRANSPARENT],
        "11_tail/bow.png": [TRANSPARENT] * 4,
        "#recycle/99_deleted.png": [RED] * 4,  # a file server's recycle bin is not a group
    }
    return read_layers(write_layer_directory(tmp_path, layers))


def test_directory_stacks_in_natural_order(directory_stack):
    assert (directory_stack.size, get_first_row(directory_stack.render_image())) == ((4, 1), [BLUE, RED, GRAY, GREEN])
    assert get_first_row(directory_stack.render_image(strip=["2_head"])) == [BLUE, GRAY, GRAY, TRANSPARENT]


@pytest.mark.parametrize("name", ["hair", "HAIR.png", "6_hair", "6_hair.png", "head/hair", "2_head/6_hair.png"])
def test_abbreviated_names_resolve_to_layer_id(directory_stack, name):
    assert directory_stack.find_layer_id(name) == "2_head/6_hair.png"


@pytest.mark.parametrize(
    ("name", "message"), [("hiar", "Did you mean 'hair'"), ("bow", "could be '2_head/bow.png' or")]
)
def test_unknown_or_ambiguous_name_reports_error(directory_stack, name, message):
    with pytest.raises(InputError, match=message):
        directory_stack.find_layer_id(name)


def test_visible_mask_excludes_occluded_pixels(directory_stack):
    hair = directory_stack.find_layer_id("hair")
    assert directory_stack.compute_visible_mask([hair]).tolist() == [[0, 1, 0, 0]]
    assert directory_stack.compute_visible_mask([hair], strip=["10_hat.png"]).tolist() == [[1, 1, 0, 0]]
    assert directory_stack.compute_visible_mask(["2_head"]).tolist() == [[0, 1, 0, 1]]
    assert directory_stack.compute_visible_mask([hair]).dtype == np.float32


@pytest.mark.parametrize("name", ["hair", "head"])
def test_image_replaces_layer_or_group(directory_stack, name):
    swap = {directory_stack.find_layer_id(name): np.asarray(make_row_image(GREEN, TRANSPARENT, GREEN, TRANSPARENT))}
    assert get_first_row(directory_stack.render_image(swap=swap))[:3] == [BLUE, GRAY, GREEN]
    assert directory_stack.compute_visible_mask([directory_stack.find_layer_id(name)], swap=swap).tolist() == [
        [0, 0, 1, 0]
    ]
    with pytest.raises(InputError, match="is 1 x 1, and the canvas is 4 x 1"):
        directory_stack.render_image(swap={directory_stack.find_layer_id(name): np.asarray(make_row_image(RED))})


def test_group_and_layer_can_replace_each_other(directory_stack):
    assert get_first_row(directory_stack.render_image(swap={"2_head": "2_head/bow.png"})) == [BLUE, GRAY, GRAY, GREEN]
    assert get_first_row(directory_stack.render_image(swap={"10_hat.png": "2_head"})) == [RED, RED, GRAY, GREEN]


def test_concurrent_renders_match_alpha_compositing(shared_data, tmp_path):
    expected = Image.new("RGBA", (362, 710))
    for index, name in enumerate(["base", "outfit_dress", "eyes_open", "eyebrows_normal", "glasses"]):
        path = shutil.copy(shared_data / f"layered/augustina/augustina_{name}.png", tmp_path / f"{index}_{name}.png")
        expected.alpha_composite(Image.fromarray(read_image(path)))
    stack = read_layers(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        for pixels in pool.map(lambda _: stack.render_image(), range(8)):
            assert np.array_equal(pixels, expected)
    ids = [path.name for path in tmp_path.iterdir()]
    assert np.allclose(
        sum(stack.compute_visible_mask([layer_id]) for layer_id in ids), np.asarray(expected)[..., 3] / 255, atol=0.02
    )


def test_real_directories_render_or_report_size_mismatch(shared_data):
    stack = read_layers(shared_data / "layered/lpc/front")
    changed = (stack.render_image() != stack.render_image(strip=[stack.find_layer_id("hair")])).any(axis=2)
    assert changed.any()
    assert stack.compute_visible_mask([stack.find_layer_id("hair")])[changed].min() > 0
    with pytest.raises(InputError, match=r"mouth_happy.png: is 150 x 100, and the canvas is 362 x 710"):
        read_layers(shared_data / "layered/augustina")


def test_psd_applies_offsets_masks_clipping_and_visibility(tmp_path):
    document = PSDImage.new("RGBA", (4, 1))
    add_psd_layer(document, "body", make_row_image(*[GRAY] * 6), left=-1).create_mask(
        Image.new("L", (3, 1), 255), top=0, left=0
    )
    head = Group.new(document, "Head")
    add_psd_layer(head, "hair", make_row_image(RED, RED), left=1)
    add_psd_layer(head, "shade", make_row_image(GRAY, GRAY), left=2, clipping=True, blend_mode=BlendMode.MULTIPLY)
    add_psd_layer(head, "bun", make_row_image(GREEN), visible=False)
    stack = read_layers(save_psd(document, tmp_path))
    assert get_first_row(stack.render_image()) == [GRAY, RED, (128, 0, 0, 255), TRANSPARENT]
    assert stack.compute_visible_mask([stack.find_layer_id("hair")]).tolist() == [[0, 1, 1, 0]]
    assert get_first_row(stack.render_image(strip=["Head/hair"])) == [GRAY, GRAY, GRAY, TRANSPARENT]
    swap = {"Head/hair": stack.find_layer_id("bun")}
    assert get_first_row(stack.render_image(swap=swap)) == [GREEN, GRAY, GRAY, TRANSPARENT]
    assert stack.compute_visible_mask(["Head/hair"], swap=swap).tolist() == [[1, 0, 0, 0]]


@pytest.mark.parametrize("group_mode", [BlendMode.PASS_THROUGH, BlendMode.NORMAL, BlendMode.SCREEN])
@pytest.mark.parametrize(
    "mode", [mode for mode in BlendMode if mode not in (BlendMode.PASS_THROUGH, BlendMode.DISSOLVE)]
)
def test_psd_blend_modes_match_psd_tools(tmp_path, mode, group_mode):
    rng = np.random.default_rng(1)

    def make_noise_image(size_px):
        return Image.fromarray(rng.integers(0, 256, (size_px, size_px, 4), np.uint8) | np.uint8([0, 0, 0, 128]))

    document = PSDImage.new("RGBA", (16, 16))
    add_psd_layer(document, "back", make_noise_image(14))
    group = Group.new(document, "group")
    group.blend_mode, group.opacity = group_mode, 200
    group.create_mask(make_noise_image(12).getchannel("R"), top=2, left=2)
    add_psd_layer(group, "base", make_noise_image(8), left=3, top=3)
    add_psd_layer(group, "clipped", make_noise_image(8), left=5, top=5, clipping=True, blend_mode=BlendMode.MULTIPLY)
    add_psd_layer(group, "blend", make_noise_image(10), left=7, top=1, blend_mode=mode, opacity=220)
    path = save_psd(document, tmp_path)
    expected = np.asarray(PSDImage.open(path).composite(ignore_preview=True).convert("RGBA"))
    difference = np.abs(flatten_alpha(read_layers(path).render_image()).astype(int) - flatten_alpha(expected))
    assert np.quantile(difference, 0.99) <= 3


def test_unsupported_layer_is_rejected_when_made_visible(tmp_path):
    document = PSDImage.new("RGBA", (1, 1))
    add_psd_layer(document, "body", make_row_image(RED))
    add_psd_layer(document, "odd", make_row_image(BLUE), visible=False, blend_mode=BlendMode.DISSOLVE)
    stack = read_layers(save_psd(document, tmp_path))
    with pytest.raises(VariantRenderError, match="layer 'odd' has the blend mode 'dissolve'") as error_info:
        stack.render_image(swap={"body": "odd"})
    assert error_info.value.layer_id == "odd"


def test_layers_are_listed_top_first_and_found_by_pixel(directory_stack):
    assert [(layer.name, layer.depth) for layer in directory_stack.list_layers()] == [
        *[("tail", 0), ("tail/bow", 1), ("hat", 0)],
        *[("head", 0), ("head/bow", 1), ("hair", 1), ("body", 0)],
    ]
    assert [directory_stack.find_layer_at_pixel(x, 0) for x in (0, 1, 9)] == ["10_hat.png", "2_head/6_hair.png", None]


def test_duplicate_layer_names_are_numbered(tmp_path):
    xml = '<layer name="hair" src="a.png"/><layer name="hair" src="a.png" x="1"/>'
    stack = read_layers(write_ora(tmp_path, xml, a=make_row_image(RED)))
    assert get_first_row(stack.render_image(strip=[stack.find_layer_id("hair#1")]))[:2] == [RED, TRANSPARENT]
    with pytest.raises(InputError, match="could be 'hair#1' or 'hair#2'"):
        stack.find_layer_id("hair")


MULTIPLY_LAYER_XML = '<layer src="grey.png" x="1" composite-op="svg:multiply"/>'


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ('<layer src="grey.png" x="-1"/>', [GRAY, RED, TRANSPARENT]),
        ('<stack visibility="hidden"><layer src="grey.png"/></stack>', [RED, RED, TRANSPARENT]),
        ('<layer src="grey.png" x="1" opacity="0.5"/>', [RED, (191, 64, 64, 255), (128, 128, 128, 128)]),
        (f'<stack isolation="auto">{MULTIPLY_LAYER_XML}</stack>', [RED, (128, 0, 0, 255), GRAY]),
        (f"<stack>{MULTIPLY_LAYER_XML}</stack>", [RED, GRAY, GRAY]),
        ('<layer src="grey.png" x="1" composite-op="svg:src-atop"/>', [RED, GRAY, TRANSPARENT]),
        ('<layer src="grey.png" x="1" composite-op="svg:dst-in"/>', [TRANSPARENT, RED, TRANSPARENT]),
        ('<layer src="grey.png" x="1" composite-op="svg:dst-out"/>', [RED, TRANSPARENT, TRANSPARENT]),
        ('<layer src="grey.png" x="99999999999999999999"/>', [RED, RED, TRANSPARENT]),
    ],
)
def test_openraster_attributes_are_applied(tmp_path, top, expected):
    path = write_ora(
        tmp_path, top + '<layer src="red.png"/>', (3, 1), red=make_row_image(RED, RED), grey=make_row_image(GRAY, GRAY)
    )
    assert get_first_row(read_layers(path).render_image()) == expected


@pytest.mark.parametrize(
    ("xml", "size", "message"),
    [
        ('<layer src="a.png"/>' * 1001, (4, 1), "1,000 layers"),
        ("<stack>" * 5000 + "</stack>" * 5000, (4, 1), "16 groups"),
        ('<layer src="a.png"/>', (9000, 9000), "64,000,000 pixels"),
        ('<layer src="a.png"/>' * 300, (4, 1), "4,000,000,000 pixels"),
        (" " * 3_000_000, (4, 1), "unpacks to more"),
        ('<layer src="a.png"/>', (0, 1), "empty canvas"),
        ('<layer src="gone.png"/>', (4, 1), "gone.png"),
        ('<layer src="a.png" x="left"/>', (4, 1), "cannot be read"),
        ("<layer", (4, 1), "cannot be read"),
        ('<text name="title"/>', (4, 1), "'title' is a vector, text or filter layer"),
        ("", (4, 1), "no visible layer"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_oversized_or_malformed_openraster_reports_error(tmp_path, xml, size, message):
    size_px = 4000 if "4,000,000,000" in message else 1
    with pytest.raises(InputError, match=message):
        read_layers(write_ora(tmp_path, xml, size, a=Image.new("1", (size_px, size_px))))


def test_path_without_layers_reports_error(tmp_path):
    with pytest.raises(InputError, match="no images"):
        read_layers(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        read_layers(tmp_path / "layers")
    write_layer_directory(tmp_path, {"a.png": [RED]})
    with pytest.raises(InputError, match="is not a folder of images"):
        read_layers(tmp_path / "a.png")
    (tmp_path / "loop").symlink_to(tmp_path)
    with pytest.raises(InputError, match="16 groups"):
        read_layers(tmp_path)


@pytest.mark.slow
def test_corrupt_file_is_read_or_reports_error(tmp_path):
    document = PSDImage.new("RGBA", (4, 1))
    add_psd_layer(Group.new(document, "head"), "hair", make_row_image(RED, RED)).create_mask(
        Image.new("L", (2, 1), 255)
    )
    rng, error_count = random.Random(1), 0
    for path in (save_psd(document, tmp_path), write_ora(tmp_path, '<layer src="a.png"/>', a=make_row_image(RED))):
        original = path.read_bytes()
        for _ in range(300):
            data = bytearray(original)
            data[rng.randrange(len(data))] = rng.randrange(256)
            path.write_bytes(data[: rng.choice([len(data), len(data), rng.randrange(len(data))])])
            try:
                read_layers(path)
            except InputError:
                error_count += 1
    assert 100 < error_count < 600


@pytest.mark.parametrize(("depth", "message"), [(18, "16 groups"), (120, "16 groups|nesting")])
def test_deeply_nested_psd_reports_error(tmp_path, depth, message):
    document = group = PSDImage.new("RGBA", (1, 1))
    for _ in range(depth):
        group = Group.new(group)
    with pytest.raises(InputError, match=message):
        read_layers(save_psd(document, tmp_path))


def test_oversized_psd_reports_error(tmp_path):
    path = save_psd(PSDImage.new("RGB", (1, 1)), tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[:14] + (20000).to_bytes(4) * 2 + data[22:])  # the header's height and width
    with pytest.raises(InputError, match="64,000,000 pixels"):
        read_layers(path)
