"""Face verification for photoreal characters, where another person in the same styling passes a whole-figure score."""

from functools import cached_property
from pathlib import Path

from judgekit.imaging.transforms import Pixels
from judgekit.records.check_results import FaceMatch
from judgekit.records.errors import InputError
from judgekit.records.geometry import Box
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.progress import WarningCollector
from judgekit.store import checks
from judgekit.store.database import Store
from judgekit.vision.recognition.faces import CACHE_VERSION, DetectedFace, detect_faces
from judgekit.workflows.detection.gallery_builder import GalleryCharacter


class FaceMatcher:
    """Compares the faces in an image with those in a character's references."""

    def __init__(self, gallery_character: GalleryCharacter, model_directory: Path | None) -> None:
        self._gallery_character, self._model_directory = gallery_character, model_directory
        self.cache_key = compute_fingerprint(
            CACHE_VERSION,
            model_directory and str(model_directory.resolve()),
            [reference.digest for reference in gallery_character.references],
        )

    @cached_property
    def reference_faces(self) -> list[DetectedFace]:
        """Return the largest face of each reference that has one, or nothing if no face is photographic."""
        faces = [
            face
            for reference in self._gallery_character.references
            for face in detect_faces(reference.load_pixels(), self._model_directory)[:1]
        ]
        return faces if any(face.is_photographic for face in faces) else []

    def find_best_match(self, pixels: Pixels, search_box: Box | None = None) -> FaceMatch:
        """Return the face most similar to the references, among those centered in `search_box` if it is set."""
        faces = [
            face
            for face in detect_faces(pixels, self._model_directory)
            if search_box is None or is_centered_in(face.box, search_box)
        ]
        if not faces:
            return FaceMatch(None, None)
        best_face = max(faces, key=lambda face: face.compute_mean_similarity(self.reference_faces))
        return FaceMatch(round(best_face.compute_mean_similarity(self.reference_faces), 4), best_face.box)


def create_face_matcher(
    gallery_character: GalleryCharacter, store: Store, warnings: WarningCollector
) -> FaceMatcher | None:
    """Return a matcher, or None unless the character file enables `faces` and a reference shows a photographic face.

    Raises InputError if the face models cannot be loaded.
    """
    character = gallery_character.cast_entry.character
    if not (character and character.faces):
        return None
    matcher = FaceMatcher(gallery_character, character.faces if isinstance(character.faces, Path) else None)
    if (face_counts := checks.get_cached_record(store, list[int], matcher.cache_key)) is None:
        try:
            checks.save_cached_record(store, matcher.cache_key, face_counts := [len(matcher.reference_faces)])
        except InputError as error:
            character.location.child("faces").add_error(
                f'{error}. For a folder of the face models, write faces = "FOLDER"'
            )
            raise InputError(*character.location.errors.issues) from None
    if not face_counts[0]:
        warnings.add(
            f"{gallery_character.name}: no face found in the references, so the whole figure decides. "
            f"It takes a photograph."
        )
    return matcher if face_counts[0] else None


def is_centered_in(inner: Box, outer: Box) -> bool:
    """Return whether the center of `inner` lies within `outer`."""
    return all(outer[axis] <= (inner[axis] + inner[axis + 2]) / 2 <= outer[axis + 2] for axis in (0, 1))
