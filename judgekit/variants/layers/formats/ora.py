"""Reader for OpenRaster files, as GIMP, Krita and MyPaint write them."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from PIL import Image

from judgekit.imaging.decoding import decode_image_file
from judgekit.variants.layers.banded_buffer import BandedBuffer
from judgekit.variants.layers.limits import DocumentArchive, DocumentLimits
from judgekit.variants.layers.names import build_layer_ids
from judgekit.variants.layers.tree import PASS_THROUGH, Layer, LayeredDocument, Layers, describe_unsupported_mode

_BLEND_MODE_ALIASES = {"src over": "normal", "src atop": "normal", "plus": "linear dodge"}


def read_document(limits: DocumentLimits) -> LayeredDocument:
    """Read the OpenRaster file at `limits.path`."""
    with limits.open_file() as file:
        archive = DocumentArchive(file, limits.path)
        image = archive.read_xml("stack.xml")
        size, root = (
            limits.validate_canvas_size(int(image.attrib["w"]), int(image.attrib["h"])),
            image.findall("stack")[0],
        )
        archive.validate_total_size([element.attrib["src"] for element in root.iter("layer")])
        _validate_limits(archive, root, 0, limits)
        layers = _read_layers(archive, root, "", size, limits)
        return LayeredDocument(size, layers, archive.read_stored_composite(size), unrecorded_flags=("linear", "atop"))


def _validate_limits(archive: DocumentArchive, stack: Element, depth: int, limits: DocumentLimits) -> None:
    for element in stack:
        limits.count_layers(depth)
        if element.tag == "stack":
            _validate_limits(archive, element, depth + 1, limits)
        elif element.get("src", "").lower().endswith(".png"):
            with archive.open_member(element.attrib["src"]) as member:
                width, height = Image.open(member, formats=["PNG"]).size
            limits.count_layers(count=0, pixels=width * height)


def _read_layers(
    archive: DocumentArchive, stack: Element, id_prefix: str, size: tuple[int, int], limits: DocumentLimits
) -> Layers:
    elements, layers = list(stack)[::-1], []
    for element, layer_id in zip(
        elements, build_layer_ids(id_prefix, (element.get("name", "") for element in elements)), strict=True
    ):
        operation = element.get("composite-op", "svg:src-over").rpartition(":")[2].replace("-", " ").replace("_", " ")
        mode, source = _BLEND_MODE_ALIASES.get(operation, operation), element.get("src", "")
        layer = Layer(
            layer_id,
            blend_mode=mode,
            opacity=min(1.0, max(0.0, float(element.get("opacity", 1)))),
            preserves_alpha=operation == "src atop" or element.get("alpha-preserve") == "true",
            is_visible=element.get("visibility") != "hidden",
            unsupported_reason=describe_unsupported_mode(mode),
        )
        if element.tag == "stack":
            is_pass_through = element.get("isolation") == "auto" and operation == "src over" and layer.opacity == 1
            children = _read_layers(archive, element, f"{layer_id}/", size, limits)
            layer = replace(layer, children=children, blend_mode=PASS_THROUGH if is_pass_through else mode)
        elif source.lower().endswith(".png"):
            offset = round(float(element.get("x", 0))), round(float(element.get("y", 0)))
            image = Image.fromarray(
                decode_image_file(archive.read_member(source), f"{limits.path}, layer '{layer_id}'").pixels
            )
            layer = replace(layer, image=BandedBuffer.from_image(image, offset, size))
            del image
        else:
            layer = replace(layer, unsupported_reason="is a vector, text or filter layer")
        layers.append(layer)
    return tuple(layers)
