"""The vocabulary of part labels, and zero-shot classification of regions into it."""

from functools import cache
from pathlib import Path

import numpy as np

from judgekit.imaging.arrays import FloatArray

EMBEDDINGS_PATH = Path(__file__).with_name("words.npy")  # one row per phrase; see scripts/build_word_embeddings.py

# The phrases of each label, by family. The "other" phrases absorb regions that would otherwise get a wrong label.
LABEL_FAMILIES: dict[str, dict[str, tuple[str, ...]]] = {
    "hair": {"hair": ("hair", "ponytail", "braids")},
    "skin": {"skin": ("face", "skin", "hand", "arm", "neck", "nose")},
    "eyes": {"eyes": ("eyes",)},
    "mouth": {"mouth": ("mouth", "teeth")},
    "beard": {"beard": ("beard", "moustache")},
    "glasses": {"glasses": ("glasses",)},
    "hat": {"hat": ("hat", "cap", "helmet")},
    "headband": {"headband": ("headband",)},
    "clothes": {
        "coat": ("coat", "jacket"),
        "shirt": ("shirt", "blouse", "sweater"),
        "vest": ("waistcoat",),
        "dress": ("dress",),
        "skirt": ("skirt",),
        "cape": ("cape",),
        "armor": ("armor",),
        "sleeves": ("sleeve",),
    },
    "legs": {"trousers": ("trousers", "jeans", "shorts"), "legs": ("legs", "stockings")},
    "shoes": {"shoes": ("shoes", "feet"), "boots": ("boots",)},
    "neckwear": {"scarf": ("scarf",), "ribbon": ("ribbon", "bow"), "tie": ("necktie",), "collar": ("collar",)},
    "belt": {"belt": ("belt", "sash")},
    "bag": {"bag": ("bag",)},
    "gloves": {"gloves": ("gloves",)},
    "trim": {"buttons": ("buttons",), "buckle": ("buckle",), "jewelry": ("necklace", "brooch")},
    "creature": {"fur": ("fur",), "tail": ("tail",), "wings": ("wings",)},
    "other": {
        "": (
            "bottle",
            "book",
            "envelope",
            "sword",
            "stick",
            "lamp",
            "machine",
            "animal",
            "horns",
            "belly",
            "sky",
            "wall",
        )
    },
}
LABELS = [name for family in LABEL_FAMILIES.values() for name in family]
FAMILY_BY_LABEL_INDEX = [family for family, names in LABEL_FAMILIES.items() for _ in names]
PHRASES = [phrase for family in LABEL_FAMILIES.values() for phrases in family.values() for phrase in phrases]

_LABEL_START_INDICES = np.cumsum(
    [0] + [len(phrases) for family in LABEL_FAMILIES.values() for phrases in family.values()]
)[:-1]
_FAMILY_START_INDICES = [FAMILY_BY_LABEL_INDEX.index(family) for family in LABEL_FAMILIES]
_LABEL_PRIORS = {"hair": 2, "skin": 2, "eyes": 3, "glasses": 0.1, "gloves": 0.3, "wings": 0.3, "fur": 0.5, "": 0.5}
_LOGIT_SCALE = 100  # approximately SigLIP's logit scale


def classify_regions(region_embeddings: FloatArray) -> FloatArray:
    """Return label probabilities of shape (regions, len(LABELS))."""
    cosines = region_embeddings @ _load_phrase_embeddings().T
    odds = np.add.reduceat(
        np.exp(_LOGIT_SCALE * (cosines - cosines.max(axis=1, keepdims=True))), _LABEL_START_INDICES, axis=1
    )
    odds *= [_LABEL_PRIORS.get(name, 1) for name in LABELS]
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def sum_by_family(probabilities: FloatArray) -> FloatArray:
    """Sum label probabilities along the last axis, in the order of LABEL_FAMILIES."""
    return np.add.reduceat(probabilities, _FAMILY_START_INDICES, axis=-1)


def compute_semantic_distances(probabilities: FloatArray) -> FloatArray:
    """Return pairwise distances from 0 for equal label distributions to 1 for no label family in common."""
    roots = np.sqrt(np.column_stack([0.7 * probabilities, 0.3 * sum_by_family(probabilities)]))
    return np.asarray(1 - roots @ roots.T)


@cache
def _load_phrase_embeddings() -> FloatArray:
    return np.asarray(np.load(EMBEDDINGS_PATH), np.float32)
