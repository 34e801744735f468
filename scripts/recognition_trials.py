"""Images of known identities, split into references, other characters and queries, for fitting and for benchmarks."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import Pixels
from judgekit.records.filesystem import list_images, write_atomically
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.vision.inference.cache import get_cache_directory
from judgekit.vision.recognition import classifier, similarity_features
from judgekit.vision.recognition.classifier import IdentityClassifier
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.probes import PROBES_PATH
from judgekit.vision.recognition.scorer import Scorer
from judgekit.vision.recognition.version import CACHE_VERSION
from scripts.command import PROJECT_ROOT

type Identities = dict[str, dict[str, list[FigureEmbedding]]]  # by identity, then by outfit

DISTRACTOR_DIRECTORY_NAME = "_other"  # the name of a subdirectory in which every image is a different identity
MAX_DISTRACTOR_COUNT = 20  # per trial
SCORER = Scorer()


@dataclass(frozen=True)
class TrialSettings:
    """How many references and other characters a trial's classifier has."""

    reference_count: int
    max_other_character_count: int  # at least half of the other identities always remain unknown
    images_per_other_character: int = 1

    def format_seed(self) -> str:
        """Return this instance's part of the random seed. Changing the text changes the documented accuracy."""
        return (
            f"Given(references={self.reference_count}, rivals={self.max_other_character_count}, "
            f"pictures_of_each={self.images_per_other_character})"
        )


@dataclass(frozen=True)
class RecognitionTrial:
    """A classifier, and the images to compare with one of its characters."""

    classifier: IdentityClassifier
    character: str
    positive_queries: list[FigureEmbedding]  # images of `character` that are not references
    negative_queries: list[FigureEmbedding]  # images of identities that are unknown to `classifier`


@contextmanager
def memoize_similarity_features() -> Iterator[None]:
    """Compute the features of each pair of embeddings once within the block. Trials repeat the same pairs."""
    compute_cached_features = cache(similarity_features.compute_similarity_features)
    with patch.object(
        classifier,
        "compute_similarity_features",
        lambda first, second: compute_cached_features(*sorted((first, second), key=id)),
    ):
        yield


def compute_cached_embedding(pixels: Pixels) -> FigureEmbedding:
    """Return the embedding of the figure in `pixels`, cached on disk by the image, `CACHE_VERSION` and the probes."""
    key = compute_fingerprint(
        CACHE_VERSION, hash_content(PROBES_PATH.read_bytes()), pixels.shape, hash_content(pixels.tobytes())
    )
    path = get_cache_directory() / "benchmarks" / key
    if not path.exists():
        write_atomically(path, SCORER.embed_figure(SCORER.isolate_figure(pixels)).to_bytes())
    return FigureEmbedding.from_bytes(path.read_bytes())


@cache
def embed_control_pool() -> list[FigureEmbedding]:
    """Return the embeddings of the bundled control characters."""
    return [compute_cached_embedding(read_image(path)) for path in list_images(PROJECT_ROOT / "protocols/pool")]


def parse_outfit(path: Path) -> str:
    """Return the file name up to its last underscore: `sylvie_blue` for `sylvie_blue_smile.png`."""
    return path.stem.rpartition("_")[0]


def load_identities(
    directory: Path,
    get_outfit: Callable[[Path], str] = parse_outfit,
    include: Callable[[Path], bool] = lambda path: True,
) -> Identities:
    """Embed the images under `directory`, which has one subdirectory per identity."""
    identities: Identities = {}
    for path in filter(include, list_images(directory, recursive=True)):
        outfits = identities.setdefault(path.parent.name, {})
        outfits.setdefault(get_outfit(path), []).append(compute_cached_embedding(read_image(path)))
    return identities


def generate_trials(identities: Identities, settings: TrialSettings, round_count: int) -> Iterator[RecognitionTrial]:
    """Yield `round_count` seeded trials per identity that has two or more images, with references from one outfit."""
    images = {name: [image for group in outfits.values() for image in group] for name, outfits in identities.items()}
    names = [name for name in identities if name != DISTRACTOR_DIRECTORY_NAME]
    for name in (name for name in names if len(images[name]) > 1):
        for round_index in range(round_count):
            rng = random.Random(f"{name} {settings.format_seed()} {round_index}")
            outfit = rng.choice([group for group in identities[name].values() for _ in group])
            references = rng.sample(outfit, min(settings.reference_count, len(outfit), len(images[name]) - 1))
            other_names = rng.sample([other for other in names if other != name], len(names) - 1)
            other_characters = {
                other: rng.sample(images[other], min(settings.images_per_other_character, len(images[other])))
                for other in other_names[: min(settings.max_other_character_count, len(other_names) // 2)]
            }
            characters = {name: references} | other_characters
            negative_queries = [image for other in identities if other not in characters for image in images[other]]
            negative_queries = rng.sample(negative_queries, min(len(negative_queries), MAX_DISTRACTOR_COUNT))
            positive_queries = [image for image in images[name] if image not in references]
            yield RecognitionTrial(
                IdentityClassifier(characters, embed_control_pool()), name, positive_queries, negative_queries
            )
