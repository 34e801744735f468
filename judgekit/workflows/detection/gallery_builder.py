"""Build the gallery of a cast: embeddings of its references and controls, cached in the store by content."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from judgekit.engine.blinded_image_cache import get_large_image_lock
from judgekit.engine.concurrency import map_in_threads
from judgekit.engine.controls import MAX_CALIBRATION_IMAGES, list_bundled_controls
from judgekit.imaging.decoding import read_image, read_image_bytes, validate_image_header
from judgekit.imaging.foreground import Figure
from judgekit.imaging.transforms import Pixels
from judgekit.records.errors import ErrorCollector, make_input_error
from judgekit.records.formatting import join_names
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.records.progress import WarningCollector
from judgekit.spec.cast import CastEntry
from judgekit.store import checks
from judgekit.store.database import Store
from judgekit.store.history import image_digests
from judgekit.variants.artwork import Artwork, load_artwork
from judgekit.vision.recognition.classifier import IdentityClassifier, Prediction
from judgekit.vision.recognition.control_filter import find_character_images
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.scorer import Scorer
from judgekit.vision.recognition.version import CACHE_VERSION

GALLERY_CACHE_VERSION = 2  # increment when the selection of excluded controls changes
MAX_GALLERY_CONTROLS = 32  # across the whole cast


@dataclass(frozen=True)
class GalleryImage:
    """A reference or control whose pixels are decoded on demand."""

    name: str
    digest: str  # content hash
    load_pixels: Callable[[], Pixels]
    path: Path | None = None

    @classmethod
    def from_path(cls, path: Path) -> GalleryImage:
        """Hash the file at `path` without decoding it."""
        return cls(path.name, hash_content(read_image_bytes(path)), partial(_read_nontransparent_image, path), path)


class GalleryCharacter:
    """A cast entry with its lazily loaded images."""

    def __init__(self, cast_entry: CastEntry, store: Store, artwork: Artwork | None = None) -> None:
        self.cast_entry = cast_entry
        self.id = cast_entry.id
        self.name = cast_entry.name
        self._store = store
        self._artwork = artwork

    @property
    def artwork(self) -> Artwork | None:
        """Return the character's artwork, or None for a directory of images without a character file."""
        if self._artwork is None and (character := self.cast_entry.character):
            self._artwork = load_artwork(character)
            character.location.errors.raise_if_any()
        return self._artwork

    @cached_property
    def references(self) -> list[GalleryImage]:
        """Return the distinct reference files, or else the composite of the layers."""
        if self.cast_entry.references:
            return _deduplicate_images(_read_gallery_images(self.cast_entry.references))
        assert self.cast_entry.character
        return [
            GalleryImage(
                "the layers",
                image_digests.get_reference_digest(self._store, self.cast_entry.character),
                self._load_composite,
            )
        ]

    def _load_composite(self) -> Pixels:
        assert self.artwork
        return self.artwork.reference

    @cached_property
    def controls(self) -> list[GalleryImage]:
        """Return the unrelated controls that the character file lists."""
        character = self.cast_entry.character
        return _read_gallery_images(character.unrelated_paths) if character else []

    @cached_property
    def lookalikes(self) -> list[GalleryImage]:
        """Return the lookalikes that the character file lists."""
        character = self.cast_entry.character
        return _read_gallery_images(character.lookalikes) if character else []


@dataclass(frozen=True)
class _ControlMatches:
    """The controls that match a cast member, as character IDs by content hash. Field names are stored."""

    own: dict[str, str]  # controls that show the character
    doubtful: dict[str, str]  # controls that may show the character
    lookalikes: dict[str, str]  # lookalikes that the classifier accepts as the character


class GalleryBuilder:
    """The embeddings and classifier of a cast.

    Await `load_embeddings` before using `classifier`. A model is loaded only for an image that is not in the store.
    """

    def __init__(
        self,
        store: Store,
        characters: Sequence[GalleryCharacter],
        model_directories: Mapping[str, str],
        warnings: WarningCollector,
    ) -> None:
        self.store = store
        self.scorer = Scorer(model_directories)
        self.characters = {character.id: character for character in characters}
        self._warnings = warnings
        self._model_key = [CACHE_VERSION, model_directories]
        reference_digests = {image.digest for character in characters for image in character.references}
        controls = [
            image for character in characters for image in character.controls if image.digest not in reference_digests
        ]
        self._controls = _deduplicate_images(controls)[:MAX_GALLERY_CONTROLS]
        self._pool = _load_bundled_controls()
        lookalikes = [
            image for character in characters for image in character.lookalikes if image.digest not in reference_digests
        ]
        self._lookalikes = _deduplicate_images(lookalikes)[:MAX_GALLERY_CONTROLS]
        # Names are not hashed, so that renaming a directory keeps its calibration.
        reference_key = sorted([image.digest for image in character.references] for character in characters)
        negative_key = sorted(image.digest for image in (*self._controls, *self._pool))
        self.calibration_key = compute_fingerprint(CACHE_VERSION, GALLERY_CACHE_VERSION, reference_key, negative_key)
        digests_by_character = {
            character.id: [image.digest for image in character.references] for character in characters
        }
        self.cache_key = compute_fingerprint(
            self.calibration_key, model_directories, digests_by_character, [image.digest for image in self._lookalikes]
        )
        self.reference_embeddings: dict[str, list[FigureEmbedding]] = {}
        self.control_embeddings: list[FigureEmbedding] = []
        self.pool_embeddings: list[FigureEmbedding] = []
        self._ambiguous_embeddings: list[FigureEmbedding] = []
        self._control_matches = checks.get_cached_record(store, _ControlMatches, self.cache_key)
        self._warn_about_control_matches()

    async def load_embeddings(self) -> None:
        """Embed every gallery image once, and exclude the controls that show a cast member.

        Raises InputError listing the unreadable images.
        """
        if self.reference_embeddings:
            return
        references = [image for character in self.characters.values() for image in character.references]
        images = _deduplicate_images([*references, *self._controls, *self._lookalikes, *self._pool])
        errors, progress = ErrorCollector(), self._warnings.progress

        def embed_image(image: GalleryImage) -> FigureEmbedding | None:
            with errors.capture_errors():
                return self._get_embedding(image)
            return None

        progress.expect("Learning the cast", len(images))
        embeddings = await map_in_threads(embed_image, images)
        errors.raise_if_any()
        embeddings_by_digest = {
            image.digest: embedding for image, embedding in zip(images, embeddings, strict=True) if embedding
        }
        self.reference_embeddings = {
            character_id: [embeddings_by_digest[image.digest] for image in character.references]
            for character_id, character in self.characters.items()
        }
        self.pool_embeddings = [embeddings_by_digest[image.digest] for image in self._pool]
        controls = {image.digest: embeddings_by_digest[image.digest] for image in self._controls}
        matches = self._control_matches
        own_controls, ambiguous_controls = (
            (matches.own, matches.doubtful)
            if matches
            else find_character_images(self.reference_embeddings, controls, self.pool_embeddings)
        )
        self.control_embeddings = [
            embedding for digest, embedding in controls.items() if digest not in own_controls | ambiguous_controls
        ]
        if matches is None:
            predictions = {
                image.digest: self.classifier.identify_figure(embeddings_by_digest[image.digest])
                for image in self._lookalikes
            }
            accepted_lookalikes = {
                digest: prediction.character
                for digest, prediction in predictions.items()
                if prediction.verdict == "same"
            }
            matches = self._control_matches = _ControlMatches(own_controls, ambiguous_controls, accepted_lookalikes)
            checks.save_cached_record(self.store, self.cache_key, matches)
            self._warn_about_control_matches()
        self._ambiguous_embeddings = [
            embeddings_by_digest[digest] for digest in ambiguous_controls | matches.lookalikes
        ]

    @cached_property
    def classifier(self) -> IdentityClassifier:
        """Return the classifier whose negatives are the unambiguous controls and the bundled pool."""
        return IdentityClassifier(self.reference_embeddings, [*self.control_embeddings, *self.pool_embeddings])

    @cached_property
    def _strict_classifier(self) -> IdentityClassifier:
        return IdentityClassifier(
            self.reference_embeddings, [*self.control_embeddings, *self._ambiguous_embeddings, *self.pool_embeddings]
        )

    def downgrade_ambiguous_match(self, prediction: Prediction, embedding: FigureEmbedding) -> Prediction:
        """Change "same" to "boundary" if it fails once ambiguous controls and accepted lookalikes are negatives."""
        if prediction.verdict != "same" or not self._ambiguous_embeddings:
            return prediction
        if self._strict_classifier.verify_character(embedding, prediction.character).verdict == "same":
            return prediction
        return replace(
            prediction, verdict="boundary", reason="it is too like one of the controls or lookalikes to be sure"
        )

    def isolate_figure(self, image: GalleryImage) -> Figure:
        """Decode `image` and return its figure without the background."""
        with get_large_image_lock(validate_image_header(image.path) if image.path else (0, 0)):
            return self.scorer.isolate_figure(image.load_pixels())

    def _get_embedding(self, image: GalleryImage) -> FigureEmbedding:
        key = compute_fingerprint(self._model_key, image.digest)
        if (data := checks.get_embedding(self.store, key)) is None:
            data = self.scorer.embed_figure(self.isolate_figure(image)).to_bytes()
            checks.save_embedding(self.store, key, data)
        self._warnings.progress.advance("Learning the cast")
        return FigureEmbedding.from_bytes(data)

    def _warn_about_control_matches(self) -> None:
        if self._control_matches is None:
            return
        images = _deduplicate_images([*self._controls, *self._lookalikes])
        for character in self.characters.values():
            own_controls, ambiguous_controls, lookalikes = (
                join_names(image.name for image in images if group.get(image.digest) == character.id)
                for group in (
                    self._control_matches.own,
                    self._control_matches.doubtful,
                    self._control_matches.lookalikes,
                )
            )
            if lookalikes:
                self._warnings.add(
                    f"Weak control. The local models take {character.name}'s lookalike ({lookalikes}) for "
                    f"{character.name}. Art that resembles it is `boundary`, "
                    f"but another character that close may pass."
                )
            if own_controls:
                self._warnings.add(f"Not used as a control, since it is a picture of {character.name}: {own_controls}.")
            if ambiguous_controls:
                self._warnings.add(
                    f"The local models take a control for {character.name} ({ambiguous_controls}), "
                    f"so art that resembles it is `boundary`. "
                    f"If it is {character.name}, move it from `controls` to `references`."
                )


def _read_gallery_images(paths: Sequence[Path]) -> list[GalleryImage]:
    return [GalleryImage.from_path(path) for path in paths[:MAX_CALIBRATION_IMAGES]]


def _read_nontransparent_image(path: Path) -> Pixels:
    pixels = read_image(path)
    if not pixels[..., 3].any():
        raise make_input_error("is wholly transparent", path)
    return pixels


def _deduplicate_images(images: Sequence[GalleryImage]) -> list[GalleryImage]:
    images_by_digest: dict[str, GalleryImage] = {}
    for image in images:
        images_by_digest.setdefault(image.digest, image)
    return list(images_by_digest.values())


@cache
def _load_bundled_controls() -> list[GalleryImage]:
    return [GalleryImage.from_path(path) for path in list_bundled_controls()]
