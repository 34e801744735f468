"""Extraction of the images embedded in a report, to rewrite it quickly or when the store lacks its images."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO
from pathlib import Path

from markupsafe import Markup

from judgekit.records.identifiers import hash_content
from judgekit.records.results import RunResult
from judgekit.records.trials import Trial
from judgekit.report.previews import MAX_SMALL_RUN_TRIALS
from judgekit.report.ranking import ShadedFigure
from judgekit.report.rendering import to_data_url

_IMAGE_PATTERN = re.compile(rb'id="((?:image|map)-\w+)" src="data:image/jpeg;base64,')
_SHADED_FIGURE_PATTERN = re.compile(
    rb'<img data-shading="(\w+)" data-anchors="([][\d., ]+)" src="(data:image/jpeg;base64,[\w+/=]+)"'
)


@dataclass(frozen=True)
class ImageCopy:
    """An image as a data URL, and whether it is byte-identical to the file that judges received."""

    url: Markup
    is_exact: bool


class EmbeddedImages:
    """The images in the report at `report_path`, read on first use. A missing report has none."""

    def __init__(self, report_path: Path) -> None:
        self._report_path = report_path

    @cached_property
    def _page(self) -> bytes:
        return self._report_path.read_bytes() if self._report_path.is_file() else b""

    @cached_property
    def _jpegs(self) -> dict[str, bytes]:
        page, jpegs, end = self._page, {}, 0
        with suppress(ValueError):  # a damaged page
            # `index` finds the end of the base64 data; matching it with the pattern would dominate the run time.
            while match := _IMAGE_PATTERN.search(page, end):
                end = page.index(b'"', match.end())
                jpegs[match[1].decode()] = base64.b64decode(page[match.end() : end], validate=True)
        return jpegs

    @property
    def difference_maps(self) -> dict[str, Markup]:
        """Return the difference maps as data URLs by trial id."""
        return {
            element_id.removeprefix("map-"): to_data_url(jpeg)
            for element_id, jpeg in self._jpegs.items()
            if element_id.startswith("map-")
        }

    def get_jpeg(self, image_hash: str) -> bytes | None:
        """Return the embedded JPEG for `image_hash`, or None."""
        return self._jpegs.get(f"image-{image_hash[:16]}")

    def get_shaded_figure(self, key: str) -> ShadedFigure | None:
        """Return the ranking's figure if the report has one with this `key`, or else None."""
        match = _SHADED_FIGURE_PATTERN.search(self._page)
        with suppress(ValueError, TypeError):  # a damaged page
            if match and match[1].decode() == key:
                return ShadedFigure(key, match[3].decode(), [(rank, x, y) for rank, x, y in json.loads(match[2])])
        return None

    def get_copies(self, result: RunResult, priority_trials: list[Trial]) -> dict[str, ImageCopy]:
        """Return the copies of all of the run's images by hash.

        The result is empty if an image is missing, or if a large run's first priority trial has no exact copy.
        """
        copies = {}
        for image in (result.reference, *(trial.picture for trial in result.trials)):
            if (jpeg := self.get_jpeg(image.image)) is None:
                return {}
            copies[image.image] = ImageCopy(to_data_url(jpeg), hash_content(jpeg) == image.image)
        is_first_downscaled = len(copies) > MAX_SMALL_RUN_TRIALS and not all(
            copies[trial.picture.image].is_exact for trial in priority_trials[:1]
        )
        return {} if is_first_downscaled else copies


@cache
def render_placeholder_image() -> bytes:
    """Return a JPEG to display for an image that is missing from the store."""
    from PIL import Image, ImageDraw, ImageFont

    placeholder, buffer = Image.new("RGB", (512, 512), "#e0dcd2"), BytesIO()
    ImageDraw.Draw(placeholder).text((256, 256), "Missing from the store", "#5b6069", ImageFont.load_default(36), "mm")
    placeholder.save(buffer, "JPEG")
    return buffer.getvalue()
