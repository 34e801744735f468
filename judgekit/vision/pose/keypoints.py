"""Parse joints from the JSON files of OpenPose, DWPose, ComfyUI nodes and pose editors."""

import json
from pathlib import Path
from typing import Any

from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import read_text

type Joints = dict[str, tuple[float, float]]


def list_paired_names(*joints: str) -> list[str]:
    """Return "right <joint>" for each of `joints`, then "left <joint>" for each."""
    return [f"{side} {joint}" for side in ("right", "left") for joint in joints]


_UPPER_BODY_JOINTS = ["nose", "neck", *list_paired_names("shoulder", "elbow", "wrist")]
_LOWER_BODY_AND_FACE_JOINTS = [
    *list_paired_names("hip", "knee", "ankle"),
    *list_paired_names("eye"),
    *list_paired_names("ear"),
]
_PAIRED_JOINTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_COCO_JOINTS = ["nose", *(f"{side} {joint}" for joint in _PAIRED_JOINTS for side in ("left", "right"))]
# The points of the feet, face and hands come last, and are ignored.
_JOINTS_BY_POINT_COUNT = {
    **dict.fromkeys((17, 133), _COCO_JOINTS),
    **dict.fromkeys((18, 20, 24, 134), (*_UPPER_BODY_JOINTS, *_LOWER_BODY_AND_FACE_JOINTS)),
    25: [*_UPPER_BODY_JOINTS, "pelvis", *_LOWER_BODY_AND_FACE_JOINTS],
}
_KEYPOINT_KEYS = ("pose_keypoints_2d", "pose_keypoints", "keypoints")
_MIN_KEYPOINT_SCORE = 0.3  # DWPose outputs every joint, and draws those above this score
_MIN_ASPECT_AGREEMENT = 0.85  # ratio of the estimator's aspect ratio to the image's, or its inverse
_LAYOUT_ERROR = "must be x, y and confidence for 18 joints (OpenPose), 25 (BODY_25), 17 (COCO) or 133 (whole body)"


def read_joints(path: Path, image_size: tuple[int, int]) -> Joints:
    """Return one person's joints as (x, y) in image pixels, omitting undetected joints.

    Raises InputError unless the file holds exactly one frame and one person, in a known layout.
    """
    frame = _read_single_frame(path)
    try:
        people = [_parse_joints(points) for points in _extract_people(frame, path)]
    except TypeError, ValueError, LookupError, OverflowError:
        raise make_input_error(_LAYOUT_ERROR, path, "pose_keypoints_2d") from None
    if people and not any(people):
        raise make_input_error("has no joint that was detected", path, "pose_keypoints_2d")
    people = [joints for joints in people if joints]
    if len(people) != 1:
        raise make_input_error(
            f"holds {len(people)} people; estimate the pose on a picture of the character alone", path
        )
    width, height = _get_canvas_size(frame, image_size, path)
    # normalized coordinates, which exceed 1 where a limb leaves the frame
    if all(max(point) <= 2 for point in people[0].values()):
        width = height = 1
    return {name: (x / width * image_size[0], y / height * image_size[1]) for name, (x, y) in people[0].items()}


def _read_single_frame(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise make_input_error(f"is not JSON ({error})", path) from None
    if isinstance(document, dict):
        document = document.get("poses", document)  # the response format of the ControlNet extension
    frames = document if isinstance(document, list) else [document]
    if len(frames) != 1:
        raise make_input_error(f"holds {len(frames)} frames; save the pose of one picture", path)
    return frames[0] if isinstance(frames[0], dict) else {}


def _extract_people(frame: dict[str, Any], path: Path) -> list[Any]:
    """Return the list of points of each person in `frame`."""
    if "people" in frame:
        people = frame["people"] if isinstance(frame["people"], list) else [frame["people"]]
        return [_extract_points(person) for person in people]
    bodies = frame.get("bodies", frame)
    if "body_scores" in frame:
        bodies = {"candidate": bodies, "subset": frame["body_scores"]}
    if isinstance(bodies, dict) and "subset" in bodies:
        # Each row holds one person's indexes into `points`, -1 for a missing joint. Two totals may follow the 18
        # indexes.
        points = bodies["candidate"]
        return [[points[int(index)][:2] if index >= 0 else None for index in row[:18]] for row in bodies["subset"]]
    if not any(key in frame for key in _KEYPOINT_KEYS):
        raise make_input_error("is not an OpenPose or DWPose file, which has a list of 'people'", path)
    points = _extract_points(frame)
    if points and isinstance(points[0], list) and len(points[0]) > 4:
        return list(points)
    # A pose editor concatenates the points of several figures.
    if frame.get("keypoints") and len(points) in (36, 72, 90) and isinstance(points[0], list):
        return [points[start : start + 18] for start in range(0, len(points), 18)]
    return [points]


def _extract_points(person: dict[str, Any]) -> Any:
    points = [person[key] for key in _KEYPOINT_KEYS if key in person][0]  # noqa: RUF015
    if "keypoint_scores" in person:
        scored = zip(points, person["keypoint_scores"], strict=True)
        return [point if score >= _MIN_KEYPOINT_SCORE else None for point, score in scored]
    return points


def _parse_joints(points: Any) -> Joints:
    if not points:
        return {}
    if all(map(_is_number, points)):
        points = [points[start : start + 3] for start in range(0, len(points), 3)]
    joints = {}
    for name, point in zip(_JOINTS_BY_POINT_COUNT[len(points)], points, strict=False):
        if point is None or point[0] is None:
            continue
        x, y, confidence = (*point, 1)[:3]
        if not all(map(_is_number, (x, y, confidence))):
            raise ValueError(point)
        # Some nodes write a missing joint as (0, 0) or (-1, -1), whatever the confidence.
        if confidence > 0 and (x > 0 or y > 0):
            joints[name] = x, y
    return joints


def _get_canvas_size(frame: dict[str, Any], image_size: tuple[int, int], path: Path) -> tuple[float, float]:
    """Return the (width, height) at which the estimator processed the image."""
    dimensions = zip(("width", "height"), image_size, strict=True)
    width, height = (frame.get(f"canvas_{name}", frame.get(name, side)) for name, side in dimensions)
    if not all(_is_number(side) and side >= 1 for side in (width, height)):
        raise make_input_error("canvas_width and canvas_height must be sizes in pixels", path)
    # Estimators round each side to a multiple of 64, which changes the aspect ratio slightly.
    if not _MIN_ASPECT_AGREEMENT < width / height / (image_size[0] / image_size[1]) < 1 / _MIN_ASPECT_AGREEMENT:
        shapes = f"{width:g} x {height:g}, and its picture is {image_size[0]} x {image_size[1]}"
        raise make_input_error(f"was estimated on a canvas of another shape: it is {shapes}", path)
    return width, height


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e9  # NaN fails the comparison
