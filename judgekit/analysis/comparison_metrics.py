"""The metrics on which image generators are compared, and the flags they raise. All embeddings have unit length."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from judgekit.imaging.arrays import Embeddings
from judgekit.records.check_results import FACE_COSINE_THRESHOLD
from judgekit.records.compare_results import ArmDisagreement, ArmFlag, ArmResult, FaceSummary, PromptAdherence
from judgekit.records.identifiers import slugify

# At this correlation, the reference explains three quarters of the variance in an image's lightness and color.
MIN_COPY_LAYOUT_CORRELATION = 0.75**0.5
MIN_COPY_SIMILARITY = 0.5
HIGH_SIMILARITY_THRESHOLD = 0.75
MIN_IMAGES_FOR_ADHERENCE_FLAG = 3
# For each axis: a getter whose higher values are better, and the minimum difference that counts as a lead.
_AXES: dict[str, tuple[Callable[[ArmResult], float | None], float]] = {
    "identity": (lambda arm: arm.identity.count / arm.identity.total if arm.identity.total else None, 0.02),
    "similarity": (lambda arm: arm.similarity, 0.02),
    "face": (lambda arm: arm.faces.cosine if arm.faces else None, 0.02),
    "prompt adherence": (lambda arm: arm.adherence.lift if arm.adherence else None, 0.005),
    "variety": (lambda arm: arm.variety, 0.01),
}


def compute_rigidity(vectors: Embeddings) -> float | None:
    """Return the mean cosine similarity of all pairs of `vectors`, or None if there are fewer than two."""
    count, total = len(vectors), vectors.sum(axis=0, dtype=np.float64)
    return float((total @ total - count) / (count * (count - 1))) if count > 1 else None


@dataclass(frozen=True)
class SimilarityScale:
    """The range of raw cosine similarities for one character, from other characters to its own references."""

    references: Embeddings
    floor: float
    ceiling: float
    rigidity_threshold: float

    @classmethod
    def from_embeddings(cls, references: Embeddings, reframings: Embeddings, negatives: Embeddings) -> SimilarityScale:
        """Build the scale. With a single reference, its `reframings` set the ceiling."""
        reframed_cosines, reference_rigidity = reframings @ references[0], compute_rigidity(references)
        ceiling = float(reframed_cosines.mean()) if reference_rigidity is None else reference_rigidity
        # Midway between 1 and the highest similarity observed between two distinct images of the character.
        rigidity_threshold = (1 + max(ceiling, float(reframed_cosines.max()))) / 2
        return cls(references, float((negatives @ references.T).mean()), ceiling, rigidity_threshold)

    def compute_mean_cosine(self, vectors: Embeddings) -> float:
        """Return the mean cosine similarity between `vectors` and the references."""
        return float((vectors @ self.references.T).mean())


def detect_near_copies(layouts: Embeddings, reference_layouts: Embeddings, similarities: Sequence[float]) -> list[bool]:
    """Return whether each image copies a reference.

    Both layout and similarity must match, since another character in the reference's pose is not a copy.
    """
    correlations = (layouts @ reference_layouts.T).max(axis=1)
    return [
        bool(correlation >= MIN_COPY_LAYOUT_CORRELATION and similarity >= MIN_COPY_SIMILARITY)
        for correlation, similarity in zip(correlations, similarities, strict=True)
    ]


def summarize_faces(cosines: Sequence[float | None]) -> FaceSummary:
    """Summarize face cosine similarities, in which None means that no face was detected."""
    detected = [cosine for cosine in cosines if cosine is not None]
    return FaceSummary(
        len(detected),
        sum(cosine >= FACE_COSINE_THRESHOLD for cosine in detected),
        float(np.mean(detected)) if detected else None,
    )


def is_copying_reference(
    copies: Sequence[bool], similarity: float, rigidity: float | None, scale: SimilarityScale
) -> bool:
    """Return whether at least half of an arm's images are copies, or it is both rigid and highly similar."""
    is_collapsed = rigidity is not None and rigidity > scale.rigidity_threshold
    return 2 * sum(copies) >= len(copies) or (is_collapsed and similarity >= HIGH_SIMILARITY_THRESHOLD)


def compute_adherence(images: Embeddings, prompts: Embeddings, prompt_indices: Sequence[int]) -> PromptAdherence | None:
    """Return how much better `images` match their own prompts than the others, with a 95% interval.

    `prompts` are distinct, and `prompt_indices` gives each image's row in them. Return None without images or with
    fewer than two prompts.
    """
    if len(prompts) < 2 or not len(prompt_indices):
        return None
    cosines = images @ prompts.T
    matched = cosines[np.arange(len(prompt_indices)), prompt_indices]
    mismatched = (cosines.sum(axis=1) - matched) / (len(prompts) - 1)
    lifts = matched - mismatched
    means = float(matched.mean()), float(mismatched.mean()), float(lifts.mean())
    if len(prompt_indices) < 2:
        return PromptAdherence(*means, None, None)
    from scipy.special import stdtrit  # imported on use, because commands that need no interval load this module

    critical_value = float(stdtrit(len(prompt_indices) - 1, 0.975))  # Student's t for a two-sided 95% interval
    half_width = critical_value * float(lifts.std(ddof=1)) / len(prompt_indices) ** 0.5
    return PromptAdherence(*means, means[2] - half_width, means[2] + half_width)


def build_arm_flags(arms: Sequence[ArmResult], ceiling: float, rigidity_threshold: float) -> list[ArmFlag]:
    """Return the flags of each arm, then one for each group of arms that share a base model."""
    flags = [flag for arm in arms for flag in _build_flags_for_arm(arm, ceiling, rigidity_threshold)]
    by_model = defaultdict(list)
    for arm in arms:
        by_model[slugify(arm.base_model, "") or arm.base_model].append(arm)
    for same_model_arms in (group for group in by_model.values() if len(group) > 1):
        names = [arm.name for arm in same_model_arms]
        base_model = same_model_arms[0].base_model
        text = f"{' and '.join(names)} share the base model {base_model}, so they are not independent evidence."
        flags.append(ArmFlag("shared-base-model", names, text))
    return flags


def _build_flags_for_arm(arm: ArmResult, ceiling: float, rigidity_threshold: float) -> list[ArmFlag]:
    copy_count, image_count, flags = sum(image.near_copy for image in arm.pictures), len(arm.pictures), []
    indicators = [f"{copy_count} of {image_count} pictures have a reference's very layout"] * bool(copy_count)
    if arm.rigidity is not None and arm.rigidity > rigidity_threshold:
        indicators.append(f"its pictures are far more alike ({arm.rigidity:.2f}) than the references ({ceiling:.2f})")
        if not arm.copies_reference:
            flags.append(ArmFlag("repeats-itself", [arm.name], f"{arm.name} repeats itself: {indicators[-1]}."))
    if arm.copies_reference:
        text = f"{arm.name} scores high by copying the reference: {', and '.join(indicators)}."
        flags.append(ArmFlag("copies-reference", [arm.name], text))
    if arm.faces and 2 * (other_face_count := arm.faces.found - arm.faces.same) > arm.faces.found:
        text = (
            f"{arm.name} draws someone else's face in {other_face_count} of {arm.faces.found} pictures, "
            "whatever its similarity."
        )
        flags.append(ArmFlag("other-face", [arm.name], text))
    prompted_count = sum(image.prompt is not None for image in arm.pictures)
    if (
        arm.adherence
        and arm.adherence.lift < _AXES["prompt adherence"][1]
        and prompted_count >= MIN_IMAGES_FOR_ADHERENCE_FLAG
    ):
        text = f"{arm.name} may ignore its prompts: its pictures fit them hardly better than they fit the wrong ones."
        flags.append(ArmFlag("ignores-prompts", [arm.name], text))
    return flags


def find_arm_disagreements(arms: Sequence[ArmResult]) -> list[ArmDisagreement]:
    """Return the pairs of arms in which each leads on at least one axis."""
    disagreements = []
    for first, second in combinations(arms, 2):
        leads = _list_leading_axes(first, second), _list_leading_axes(second, first)
        if all(leads):
            disagreements.append(ArmDisagreement((first.name, second.name), *leads))
    return disagreements


def _list_leading_axes(arm: ArmResult, other: ArmResult) -> list[str]:
    values = {
        axis: (get_value(arm), get_value(other), min_difference) for axis, (get_value, min_difference) in _AXES.items()
    }
    return [
        axis
        for axis, (a, b, min_difference) in values.items()
        if a is not None and b is not None and a - b >= min_difference
    ]
