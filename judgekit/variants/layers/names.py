"""Layer ids, and their lookup by the abbreviated names that users write."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.filesystem import IMAGE_SUFFIXES


class LayerNameIndex:
    """An index from names to layer ids. A name may omit groups, numeric prefixes and file extensions."""

    def __init__(self, ids: Iterable[str], path: Path) -> None:
        self._ids, self._path = dict.fromkeys(ids), path
        self._ids_by_spelling = defaultdict[str, list[str]](list)
        for layer_id in self._ids:
            for spelling in set(_list_spellings(layer_id.rpartition("/")[2])):
                self._ids_by_spelling[spelling].append(layer_id)

    def find_layer_id(self, name: str) -> str:
        """Return the id that `name` refers to. Raises InputError if it is unknown or ambiguous."""
        matches, part_count = self._find_matching_ids(name), name.count("/") + 1
        if len(matches) > 1:
            raise make_input_error(
                f"'{name}' could be {' or '.join(map(repr, matches[:10]))}; write one of these", self._path
            )
        if not matches:
            known_names = [
                "/".join(_list_spellings(part)[-1] for part in layer_id.split("/")[-part_count:])
                for layer_id in self._ids
            ]
            raise make_input_error(f"has no layer named '{name}'.{format_suggestion(name, known_names)}", self._path)
        return matches[0]

    def get_shortest_name(self, layer_id: str) -> str:
        """Return the shortest name that refers only to `layer_id`."""
        parts = layer_id.split("/")
        for part_count in range(1, len(parts) + 1):
            for spelling_index in (-1, 0):
                name = "/".join(_list_spellings(part)[spelling_index] for part in parts[-part_count:])
                if self._find_matching_ids(name) == [layer_id]:
                    return name
        return layer_id

    def _find_matching_ids(self, name: str) -> list[str]:
        if name in self._ids:
            return [name]
        # A slash in a layer's name is an underscore in its id.
        for query in (_normalize_layer_name(name), _normalize_layer_name(name).replace("/", "_")):
            parts = query.split("/")
            candidates = [
                layer_id for layer_id in self._ids_by_spelling.get(parts[-1], ()) if _has_path_suffix(layer_id, parts)
            ]
            if candidates:
                return [layer_id for layer_id in candidates if _normalize_layer_name(layer_id) == query] or candidates
        return []


def build_layer_ids(prefix: str, names: Iterable[str]) -> list[str]:
    """Return unique ids for the layers of one group. Duplicate names are numbered from the bottom: hair#1, hair#2."""
    names = [
        unicodedata.normalize("NFC", name.replace("\0", "")).strip().replace("/", "_") or "unnamed" for name in names
    ]
    counts, ids = Counter(names), list[str]()
    for name in names:
        numbered = (f"{name}#{number}" for number in range(1, len(names) + 1))
        ids.append(
            name
            if counts[name] == 1
            else next(candidate for candidate in numbered if candidate not in ids and candidate not in counts)
        )
    return [prefix + layer_id for layer_id in ids]


def _normalize_layer_name(name: str) -> str:
    """Case-fold `name` and compose its accents, which macOS file names store decomposed."""
    return unicodedata.normalize("NFC", name).casefold()


def _list_spellings(name: str) -> list[str]:
    """Return the accepted spellings of a layer name, with the most abbreviated last."""
    name = _normalize_layer_name(name)
    stem = Path(name).stem if Path(name).suffix in IMAGE_SUFFIXES else re.sub(r"#\d+$", "", name)
    return [name, stem, *(re.sub(r"^\d+[\s._-]*(?=[^\d\s._-])", "", spelling) for spelling in (name, stem))]


def _has_path_suffix(layer_id: str, parts: list[str]) -> bool:
    suffix = layer_id.split("/")[-len(parts) :]
    return len(suffix) == len(parts) and all(
        part in _list_spellings(name) for part, name in zip(parts, suffix, strict=True)
    )
