"""Cached loading of projects. The artwork is decoded again only when its files change."""

import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, override

from judgekit.imaging.transforms import Mask, Pixels, compute_fitted_size, get_size, resize_image, resize_mask
from judgekit.records.errors import ErrorCollector, InputError, ValidationIssue, format_suggestion, make_input_error
from judgekit.records.filesystem import read_text
from judgekit.records.identifiers import compute_fingerprint
from judgekit.spec.character import Character, Element, parse_character, read_character
from judgekit.spec.paths import resolve_user_path
from judgekit.spec.validation import ConfigLocation
from judgekit.studio.editing.views import Project
from judgekit.variants.artwork import Artwork, load_artwork
from judgekit.variants.layers.stack import LayerStack
from judgekit.variants.recipes import Recipe, build_recipes
from judgekit.vision.segmentation.prepared_image import PreparedImage, prepare_image

REDUCED_SIZE_PX = 320

_load_lock = threading.RLock()  # a page requests many images concurrently, and only the first should decode
_recent_references: deque[DecodedReference] = deque(maxlen=3)


class DecodedReference:
    """A decoded reference and its layers, which edits to elements do not invalidate."""

    def __init__(self, file_signature: str, reference: Pixels, layers: LayerStack | None) -> None:
        self.file_signature, self.reference, self.layers = file_signature, reference, layers
        self._prepared_image: PreparedImage | None = None
        self.region_cache: dict[str, Mask] = {}  # by region signature
        self._downscaled_by_size: dict[int, Pixels] = {}
        self._prepare_lock = threading.Lock()

    def get_downscaled(self, size_px: int) -> Pixels:
        """Return the reference with its longer side reduced to at most `size_px`. The result is cached."""
        if size_px not in self._downscaled_by_size:
            size = get_size(self.reference)
            self._downscaled_by_size[size_px] = resize_image(
                self.reference, compute_fitted_size(size, min(size_px, max(size)))
            )
        return self._downscaled_by_size[size_px]

    def get_prepared_image(self) -> PreparedImage:
        """Return the features for interactive segmentation, computing them on first use."""
        with self._prepare_lock:
            self._prepared_image = self._prepared_image or prepare_image(self.reference)
            return self._prepared_image


class _CachedArtwork(Artwork):
    """Artwork that reuses region masks across project versions.

    An edit changes at most one region, and recomputing the others is slow for a large image.
    """

    def __init__(self, character: Character, decoded: DecodedReference) -> None:
        self._decoded = decoded
        self.region_signatures = {
            name: _compute_region_cache_key(element, decoded) for name, element in character.elements.items()
        }
        decoded.region_cache = {
            signature: mask
            for signature, mask in decoded.region_cache.items()
            if signature in self.region_signatures.values()
        }
        super().__init__(character, decoded.reference, decoded.layers)

    @override
    def get_working_region_mask(self, element: str) -> Mask:
        if element in self.regions:
            return self.regions[element]
        region_cache, signature = self._decoded.region_cache, self.region_signatures[element]
        if signature not in region_cache:
            region_cache[signature] = super().get_working_region_mask(element)
        return region_cache[signature]


def _compute_region_cache_key(element: Element, decoded: DecodedReference) -> str:
    region_fields = element.model_dump(include={"region", "layers"})
    return compute_files_signature(collect_paths(region_fields), region_fields, decoded.file_signature)


@dataclass
class LoadedProject:
    """One version of a character, with its decoded artwork and its recipes by name."""

    character: Character
    decoded: DecodedReference
    artwork: _CachedArtwork
    recipes: dict[str, Recipe]
    _reduced_regions: dict[str, Mask | None] = field(default_factory=dict)

    def get_region(self, element: str, *, full_size: bool = False) -> Mask | None:
        """Return the element's mask, or None if it has no region. Large art's is downscaled unless `full_size`."""
        self.require_element(element)
        with suppress(InputError):
            return self.artwork.get_region_mask(element) if full_size else self.artwork.get_working_region_mask(element)
        return None

    def get_reduced_regions(self) -> dict[str, Mask]:
        """Return the mask of each element that has a region, downscaled to at most `REDUCED_SIZE_PX`."""
        for name in self.character.elements.keys() - self._reduced_regions.keys():
            region = self.get_region(name)
            self._reduced_regions[name] = (
                None if region is None else resize_mask(region, get_size(self.decoded.get_downscaled(REDUCED_SIZE_PX)))
            )
        return {name: mask for name in self.character.elements if (mask := self._reduced_regions[name]) is not None}

    def compute_region_signature(self, element: str) -> str:
        """Return a signature that changes when the element's region changes.

        It covers all regions defined by color, because they partition the pixels among themselves.
        """
        colors = [
            other.region.color for other in self.character.elements.values() if other.region and other.region.color
        ]
        return compute_files_signature([], self.artwork.region_signatures[element], colors)

    def require_element(self, element: str) -> None:
        """Raise `InputError` if the character has no element called `element`."""
        if element not in (elements := self.character.elements):
            raise make_input_error(
                f"{self.character.name} has no part '{element}'.{format_suggestion(element, elements)}"
            )

    def get_recipe(self, name: str) -> Recipe:
        """Return the recipe of the variant or stack `name`. Raises `InputError` if there is none."""
        if name not in self.recipes:
            raise make_input_error(
                f"{self.character.name} has no variant '{name}'.{format_suggestion(name, self.recipes)}"
            )
        return self.recipes[name]


def load_project(project: Project) -> LoadedProject:
    """Load the project's current version. Raises `InputError` only if its reference cannot be loaded."""
    loaded_project, issues = try_load_project(project, compute_project_version(project))
    if loaded_project is None:
        raise InputError(*issues)
    return loaded_project


def try_load_project(project: Project, version: str) -> tuple[LoadedProject | None, list[ValidationIssue]]:
    """Return the loaded project (None without a usable reference) and its issues, cached by `version`."""
    with _load_lock:
        return _load_cached_project(project.character_path, version)


@lru_cache(maxsize=3)
def _load_cached_project(path: Path, version: str) -> tuple[LoadedProject | None, list[ValidationIssue]]:
    errors = ErrorCollector()
    return _build_loaded_project(read_character(path, errors)), list(dict.fromkeys(errors.issues))


def try_load_character_data(path: Path, data: dict[str, Any]) -> tuple[LoadedProject | None, list[ValidationIssue]]:
    """Load a character as `try_load_project` would if the file at `path` contained `data`."""
    errors = ErrorCollector()
    with _load_lock:
        return _build_loaded_project(parse_character(data, ConfigLocation(path, errors))), list(
            dict.fromkeys(errors.issues)
        )


def _build_loaded_project(character: Character | None) -> LoadedProject | None:
    if character is None:
        return None
    decoded = _decode_reference(character)
    if decoded is None:
        return None
    recipes = {recipe.name: recipe for recipe in build_recipes(character, decoded.layers)}
    return LoadedProject(character, decoded, _CachedArtwork(character, decoded), recipes)


def load_project_reference(project: Project) -> Pixels:
    """Return the project's reference without evicting the artwork being edited from the cache."""
    character = read_character(project.character_path, errors := ErrorCollector())
    with _load_lock:
        decoded = _decode_reference(character, should_cache=False) if character else None
    if decoded is None:
        raise InputError(*errors.issues)
    return decoded.reference


def _decode_reference(character: Character, *, should_cache: bool = True) -> DecodedReference | None:
    signature = compute_files_signature([*character.references[:1], *filter(None, [character.layers])])
    decoded = next((decoded for decoded in _recent_references if decoded.file_signature == signature), None)
    if decoded is None and (artwork := load_artwork(replace(character, elements={}))):
        decoded = DecodedReference(signature, artwork.reference, artwork.layers)
        # If the layers failed to load, skip the cache so that the next load reports the error again.
        if should_cache and (artwork.layers or not character.layers):
            _recent_references.append(decoded)
    return decoded


def compute_project_version(project: Project) -> str:
    """Return a fingerprint that changes with either TOML file or any file that the character references."""
    character = read_character(project.character_path, ErrorCollector())
    return compute_fingerprint(
        read_project_texts(project), compute_files_signature(list_referenced_files(character)) if character else ""
    )[:16]


def read_project_texts(project: Project) -> list[str]:
    """Return the text of the character and protocol files, or the error message for one that is unreadable."""
    texts = []
    for path in (project.character_path, project.protocol_path):
        try:
            texts.append(read_text(path))
        except InputError as error:
            texts.append(str(error))
    return texts


def list_referenced_files(character: Character) -> list[Path]:
    """Return the paths that the character file references, including replacement layer images."""
    files = collect_paths(character.to_resolved_dict())
    for variant in character.variants.values():
        for replacement in variant.swap.values():
            with suppress(ValueError):  # `replacement` may be a layer name rather than a path
                files.append(resolve_user_path(character.location.file.parent, replacement))
    return files


def collect_paths(value: object) -> list[Path]:
    """Return every `Path` in `value`, searching dictionaries, lists and tuples recursively."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [path for item in value for path in collect_paths(item)]
    return [value] if isinstance(value, Path) else []


def compute_files_signature(paths: Iterable[Path], *settings: object) -> str:
    """Return a fingerprint of `settings` and of each file's size and modification time. It is never stored."""
    states = []
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            with suppress(OSError):
                states.append((str(file), (status := file.stat()).st_mtime_ns, status.st_size))
    return compute_fingerprint(states, [str(setting) for setting in settings])[:16]
