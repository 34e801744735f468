"""Find the characters' own images among the controls, which a pattern such as cast/*.png easily includes.

This compares embeddings, so unlike the pixel comparison in `vision.duplicates` it also matches a new expression.
"""

from collections.abc import Mapping, Sequence

from judgekit.vision.recognition.classifier import IdentityClassifier
from judgekit.vision.recognition.embedding import FigureEmbedding

MIN_SAME_DRAWING_COSINE = 0.97  # between embeddings: the same drawing, saved again or with another expression


def find_character_images[K](
    references: Mapping[str, Sequence[FigureEmbedding]],
    controls: Mapping[K, FigureEmbedding],
    negatives: Sequence[FigureEmbedding],
) -> tuple[dict[K, str], dict[K, str]]:
    """Return the controls that are a character's own images, and those that may be, each mapped to that character.

    A control that is only classified as the character may be another pose or a lookalike, which the models cannot
    distinguish.
    """
    lenient_classifier = IdentityClassifier(references, negatives)
    matching_keys = [
        key for key, control in controls.items() if lenient_classifier.identify_figure(control).verdict == "same"
    ]
    strict_classifier = IdentityClassifier(
        references, [*(control for key, control in controls.items() if key not in matching_keys), *negatives]
    )
    duplicates, possible_matches = {}, {}
    for key in matching_keys:
        prediction, control_embedding = (
            strict_classifier.identify_figure(controls[key]),
            controls[key].combined_embedding,
        )
        if any(
            reference.combined_embedding @ control_embedding >= MIN_SAME_DRAWING_COSINE
            for reference in references[prediction.character]
        ):
            duplicates[key] = prediction.character
        elif prediction.verdict == "same":
            possible_matches[key] = prediction.character
    return duplicates, possible_matches
