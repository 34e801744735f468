"""Reader for Krita files, at the animation frame that was current when the file was saved."""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element

from PIL import Image, ImageChops

from judgekit.variants.layers.banded_buffer import BandedBuffer
from judgekit.variants.layers.formats.krita_tiles import (
    COLOR_SPACES,
    decode_color_pixels,
    decode_mask_tiles,
    decode_tile_bands,
)
from judgekit.variants.layers.limits import DocumentArchive, DocumentLimits
from judgekit.variants.layers.names import build_layer_ids
from judgekit.variants.layers.tree import (
    DESTINATION_IN,
    DESTINATION_OUT,
    PASS_THROUGH,
    Layer,
    LayeredDocument,
    Layers,
    describe_unsupported_mode,
)

_BLEND_MODE_ALIASES = (
    {"add": "linear dodge", "dodge": "color dodge", "burn": "color burn", "diff": "difference"}
    | {
        "luminize": "luminosity",
        "erase": DESTINATION_OUT,
        "destination-in": DESTINATION_IN,
        "hard mix photoshop": "hard mix",
    }
    | {"soft light svg": "soft light"}
)
_NODE_TYPE_LABELS = {"shapelayer": "vector", "adjustmentlayer": "filter", "generatorlayer": "fill", "filelayer": "file"}


def read_document(limits: DocumentLimits) -> LayeredDocument:
    """Read the Krita file at `limits.path`."""
    with limits.open_file() as file:
        archive = DocumentArchive(file, limits.path)
        archive.validate_total_size(archive.member_names)
        image = archive.read_xml("maindoc.xml").findall("{*}IMAGE")[0]
        reader = _KritaReader(archive, image, limits)
        reader.validate_limits(image, 0)
        layers = reader.read_layers(image, "")
        return LayeredDocument(
            reader.size, layers, archive.read_stored_composite(reader.size), unrecorded_flags=("linear",)
        )


class _KritaReader:
    def __init__(self, archive: DocumentArchive, image: Element, limits: DocumentLimits) -> None:
        self._archive, self._limits = archive, limits
        self.size = limits.validate_canvas_size(int(image.attrib["width"]), int(image.attrib["height"]))
        # The directory is named after the image in the saving machine's encoding, so match on file names only.
        self._members_by_filename = {
            name.rpartition("/layers/")[2]: name for name in archive.member_names if "/layers/" in name
        }
        current_time = image.find("{*}animation/{*}currentTime")
        self._frame_time = 0 if current_time is None else int(current_time.attrib["value"])

    def validate_limits(self, group: Element, depth: int) -> None:
        for element in _list_child_elements(group):
            self._limits.count_layers(
                depth, pixels=self.size[0] * self.size[1] * (element.get("nodetype") == "paintlayer")
            )
            self.validate_limits(element, depth + 1)

    def read_layers(self, group: Element, id_prefix: str) -> Layers:
        elements = _list_child_elements(group)
        ids = build_layer_ids(id_prefix, (element.get("name", "") for element in elements))
        return tuple(map(self._read_layer, elements, ids, strict=True))

    def _read_layer(self, element: Element, layer_id: str) -> Layer:
        node_type, channel_flags = element.get("nodetype", ""), element.get("channelflags", "")
        mode = element.get("compositeop", "normal").replace("_", " ")
        mode = PASS_THROUGH if element.get("passthrough") == "1" else _BLEND_MODE_ALIASES.get(mode, mode)
        masks = [mask for mask in element.findall("{*}masks/{*}mask") if mask.get("visible") != "0"]
        layer = Layer(
            layer_id,
            blend_mode=mode,
            opacity=min(1.0, max(0.0, float(element.get("opacity", 255)) / 255)),
            preserves_alpha=channel_flags.endswith("0"),
            is_visible=element.get("visible") != "0",
            unsupported_reason=describe_unsupported_mode(mode) or _describe_unsupported_feature(element, masks),
        )
        mask = self._read_mask([mask for mask in masks if mask.get("nodetype") == "transparencymask"])
        if node_type == "grouplayer":
            return replace(layer, children=self.read_layers(element, f"{layer_id}/"), mask=mask)
        if node_type == "paintlayer" and (color_space := element.get("colorspacename", "")) in COLOR_SPACES:
            profile = self._read_layer_file(f"{element.attrib['filename']}.icc")
            name, offset = self._find_current_frame(element)
            raw_bands = (
                decode_tile_bands(
                    self._read_layer_file(name), self._read_layer_file(f"{name}.defaultpixel"), offset, self.size
                )
                if name
                else ()
            )
            buffers = (
                BandedBuffer.from_image(decode_color_pixels(raw, color_space, profile), band[:2], self.size, mask)
                for band, raw in raw_bands
            )
            return replace(layer, image=BandedBuffer.from_buffers(buffers))
        if element.get("generatorname") == "color" and (fill := self._read_fill_layer(element, mask)):
            return replace(layer, image=fill)
        return replace(
            layer,
            unsupported_reason=layer.unsupported_reason
            or f"is a {_NODE_TYPE_LABELS.get(node_type, node_type.removesuffix('layer'))} layer",
        )

    def _read_fill_layer(self, element: Element, mask: BandedBuffer | None) -> BandedBuffer | None:
        """Return the pixels of a solid-color fill layer, which Krita offers as a new document's background."""
        settings = self._read_layer_file(f"{element.attrib['filename']}.filterconfig").decode()
        channel_matches = [re.search(rf'\b{channel}="([\d.e-]+)"', settings) for channel in "rgb"]
        color = tuple(round(float(match[1]) * 255) for match in channel_matches if match)
        if hex_match := re.search(r"#([\da-f]{6})\b", settings):
            color = tuple(bytes.fromhex(hex_match[1]))
        if len(color) < 3:
            return None
        image = Image.new("RGBA", self.size, color)
        if selection := self._read_mask([element]):
            image.putalpha(selection.crop((0, 0, *self.size)))
        return BandedBuffer.from_image(image, (0, 0), self.size, mask)

    def _find_current_frame(self, element: Element) -> tuple[str, tuple[int, int]]:
        """Return the name of the layer's pixel file and its offset. Before the first drawn frame there is no file."""
        keyframes_member = self._members_by_filename.get(element.get("keyframes", ""))
        keyframes = (
            self._archive.read_xml(keyframes_member).findall("{*}channel[@name='content']/{*}keyframe")
            if keyframes_member
            else []
        )
        if not keyframes:
            return element.attrib["filename"], _get_offset(element)
        elapsed_keyframes = [keyframe for keyframe in keyframes if int(keyframe.attrib["time"]) <= self._frame_time]
        keyframe = (
            max(elapsed_keyframes, key=lambda keyframe: int(keyframe.attrib["time"]))
            if elapsed_keyframes
            else keyframes[0]
        )
        return keyframe.attrib["frame"], _get_offset(next(iter(keyframe.findall("{*}offset")), element))

    def _read_mask(self, elements: list[Element]) -> BandedBuffer | None:
        canvas, result = (0, 0, *self.size), None
        for element in elements:
            name = f"{element.attrib['filename']}.pixelselection"
            if name in self._members_by_filename:
                mask = decode_mask_tiles(
                    self._read_layer_file(name),
                    self._read_layer_file(f"{name}.defaultpixel"),
                    _get_offset(element),
                    self.size,
                )
                combined = ImageChops.multiply(result.crop(canvas), mask.crop(canvas)) if result else None
                result = BandedBuffer.from_image(combined, (0, 0), self.size) if combined else mask
        return result

    def _read_layer_file(self, name: str) -> bytes:
        return self._archive.read_member(self._members_by_filename[name]) if name in self._members_by_filename else b""


def _list_child_elements(group: Element) -> list[Element]:
    return group.findall("{*}layers/{*}layer")[::-1]


def _get_offset(element: Element) -> tuple[int, int]:
    return int(element.get("x", 0)), int(element.get("y", 0))


def _describe_unsupported_feature(element: Element, masks: list[Element]) -> str:
    node_type = element.get("nodetype", "")
    if node_type == "paintlayer" and element.get("colorspacename") not in COLOR_SPACES:
        return f"is in the color space {element.get('colorspacename')}"
    if "0" in element.get("channelflags", "")[:-1]:
        return "has a color channel switched off"
    if element.get("layerstyle"):
        return "has a layer style"
    unsupported_types = {mask.get("nodetype", "") for mask in masks} - {"transparencymask", "selectionmask"}
    return f"has a {min(unsupported_types).removesuffix('mask')} mask" if unsupported_types else ""
