from copy import deepcopy
from functools import reduce

import pytest

from judgekit.analysis.definitions import CurrentDefinitions, extract_definitions
from judgekit.records.trials import ImageRef, Trial

ELEMENT = {"description": "", "layers": [], "region": None, "mask": None}
SPEC = {
    "elements": {
        "hair": ELEMENT | {"region": {"mask": "masks/hair.png", "color": None}},
        "belt": ELEMENT | {"layers": ["belt"]},
        "coat": ELEMENT | {"description": "the coat"},
    },
    "variants": {
        "hair.dull": {"saturation": -0.3},
        "belt.removed": {"strip": True},
        "coat.removed": {"strip": True},
        "coat.long": {"image": "long.png"},
    },
    "stacks": {"plain": {"of": ["hair.dull", "belt.removed"]}},
}
DIGESTS = {"masks/hair.png": "1", "renamed.png": "1", "other.png": "2", "long.png": "3", "../masks/hair.png": "1"}
IMAGE = ImageRef("", (0, 0, 0, 0))
TRIALS = [
    *(Trial("", "variant", name, IMAGE, [name.partition(".")[0]]) for name in SPEC["variants"]),
    Trial("", "variant", "lock", IMAGE, ["coat"], locks="coat.long", locked_colors=["hair"]),
    *(Trial("", "stack", name, IMAGE, ["hair", "belt"]) for name in ("plain", "belt.removed + hair.dull")),
]
STACKS = {"plain", "belt.removed + hair.dull"}
HAIR_REGION_DEPENDENTS = {"hair.dull", "coat.long", "lock", *STACKS}


def extract_edited_definitions(key_path, value):
    spec = deepcopy(SPEC)
    *parent_keys, key = key_path.split("/")
    reduce(dict.get, parent_keys, spec)[key] = value
    return extract_definitions(spec, lambda path, kind: DIGESTS[path])


ORIGINAL = extract_edited_definitions("name", "Toy")


@pytest.mark.parametrize(
    ("key_path", "value", "expected"),
    [
        ("elements/hair/region/mask", "other.png", HAIR_REGION_DEPENDENTS),
        ("elements/hair/region", {"color": "#c0504d"}, HAIR_REGION_DEPENDENTS),
        ("elements/belt/layers", ["badge"], {"belt.removed", *STACKS}),
        ("elements/coat/description", "the cape", {"coat.removed"}),
        ("elements/coat/mask", "other.png", {"coat.removed"}),
        ("variants/hair.dull/saturation", -0.1, {"hair.dull", *STACKS}),
        ("variants/hair.dull/hue", 20, {"hair.dull", *STACKS}),
        ("variants/coat.long/image", "other.png", {"coat.long", "lock"}),
        ("stacks/plain/of", ["hair.dull", "coat.removed"], {"plain"}),
        ("elements/hair/region/mask", "renamed.png", set()),
        ("elements/belt/description", "the belt", set()),
        ("elements/coat/region", {"color": "#1e326e"}, set()),
        ("variants/hair.dull/description", "faded", set()),
        ("stacks/plain/of", ["belt.removed", "hair.dull"], set()),
        ("variants", {}, set()),
    ],
)
def test_edit_makes_exactly_its_dependents_stale(key_path, value, expected):
    current = CurrentDefinitions([ORIGINAL, extract_edited_definitions(key_path, value)])
    assert current.find_stale_variants(TRIALS, ORIGINAL) == expected


def test_removing_a_changed_variant_does_not_restore_its_old_evidence():
    edited = extract_edited_definitions("variants/coat.long/image", "other.png")
    current = CurrentDefinitions([ORIGINAL, edited, extract_edited_definitions("variants", {})])
    assert current.find_stale_variants(TRIALS, ORIGINAL) == {"coat.long", "lock"}
    assert current.find_stale_variants(TRIALS, edited) == set()


@pytest.mark.parametrize(("path", "expected"), [("../masks/hair.png", set()), ("other.png", HAIR_REGION_DEPENDENTS)])
def test_file_without_a_recorded_digest_is_compared_by_name(path, expected):
    current = CurrentDefinitions([extract_edited_definitions("elements/hair/region/mask", path)])
    assert current.find_stale_variants(TRIALS, extract_definitions(SPEC, lambda path, kind: "")) == expected
