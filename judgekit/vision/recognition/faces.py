"""Face detection (YuNet) and face embeddings (SFace) for photographs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np

from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.transforms import Pixels, compute_fitted_size, flatten_alpha, get_size
from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import read_bytes
from judgekit.records.geometry import Box
from judgekit.vision.inference.cache import ensure_cached_file
from judgekit.vision.inference.encoders import normalize_vectors

CACHE_VERSION = "faces-1"  # increment whenever detections or scores could change
_MIN_DETECTION_CONFIDENCE = 0.9
_MIN_PHOTOGRAPH_CONFIDENCE = 0.925  # drawn faces scored up to 0.92, and SFace was not trained on them
_MIN_FACE_SIDE_PX = 32  # in the source image
_SEARCH_SIDES_PX = (640, 320, 1280)  # the detector misses faces that are very large or very small
_MODEL_NAMES = ("face_detection_yunet", "face_recognition_sface")
_FILENAME_SUFFIXES = ("_2023mar_int8bq.onnx", "_2021dec_int8bq.onnx")
_inference_lock = Lock()  # OpenCV's networks keep their input as state


@dataclass(frozen=True, eq=False)
class DetectedFace:
    """A face's box in image pixels and its unit SFace embedding."""

    box: Box
    embedding: Embeddings
    is_photographic: bool

    def compute_mean_similarity(self, references: Sequence[DetectedFace]) -> float:
        """Return the mean cosine similarity between this face and `references`."""
        return float(np.mean([self.embedding @ reference.embedding for reference in references]))


def detect_faces(pixels: Pixels, model_directory: Path | None) -> list[DetectedFace]:
    """Return the faces in `pixels`, widest first.

    The two models are read from `model_directory`, or downloaded if it is None. Raises InputError if one is missing or
    cannot be loaded.
    """
    image, faces = cv2.cvtColor(flatten_alpha(pixels), cv2.COLOR_RGBA2BGR), []
    with _inference_lock:
        detector, aligner, recognizer = _load_models(model_directory)
        for side_px in _SEARCH_SIDES_PX:
            size = compute_fitted_size(get_size(pixels), min(side_px, 2 * max(get_size(pixels))))
            detector.setInputSize(size)
            resized = cv2.resize(
                image, size, interpolation=cv2.INTER_AREA if side_px < len(image) else cv2.INTER_LINEAR
            )
            rows = detector.detect(resized)[1]
            scale = max(get_size(pixels)) / max(size)
            for row in () if rows is None else rows:
                left, top, width, height = (round(float(value) * scale) for value in row[:4])
                if min(width, height) >= _MIN_FACE_SIDE_PX:
                    aligned_face = cv2.dnn.blobFromImage(aligner.alignCrop(resized, row), swapRB=True)
                    vector = recognizer.run(None, {"data": aligned_face})[0]
                    box = max(left, 0), max(top, 0), left + width, top + height
                    faces.append(
                        DetectedFace(
                            box,
                            normalize_vectors(np.asarray(vector, np.float32).ravel()),
                            bool(row[-1] >= _MIN_PHOTOGRAPH_CONFIDENCE),
                        )
                    )
            if faces:
                break
    return sorted(faces, key=lambda face: face.box[0] - face.box[2])


@cache
def _load_models(model_directory: Path | None) -> tuple[cv2.FaceDetectorYN, cv2.FaceRecognizerSF, Any]:
    """Return the detector, aligner and recognizer. OpenCV 5 can align a face for SFace, but cannot run SFace."""
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    detector_path, recognizer_path = (
        str(_get_model_path(model, suffix, model_directory))
        for model, suffix in zip(_MODEL_NAMES, _FILENAME_SUFFIXES, strict=True)
    )
    # OpenCV warns about a setting that is not set here.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    try:
        graph = onnx.load(recognizer_path)
        del graph.graph.input[1:]  # the published file lists its weights as inputs too
        return (
            cv2.FaceDetectorYN.create(detector_path, "", (320, 320), _MIN_DETECTION_CONFIDENCE),
            cv2.FaceRecognizerSF.create(recognizer_path, ""),
            onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"]),
        )
    except Exception:  # the libraries' errors have no other base class in common
        raise make_input_error(
            "contains a face model that cannot be loaded; download it again", Path(detector_path).parent
        ) from None


def _get_model_path(model: str, suffix: str, model_directory: Path | None) -> Path:
    if model_directory is None:
        return ensure_cached_file(
            model + suffix, f"opencv/{model}", model + suffix, None, partial(read_bytes, max_bytes=10**8)
        )
    if not (paths := sorted(model_directory.glob(f"{model}*.onnx"))):
        raise make_input_error(f"has no {model}*.onnx; copy {model}{suffix} of opencv/{model} into it", model_directory)
    return paths[-1]
