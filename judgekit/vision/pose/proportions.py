"""Compare body proportions between OpenPose or DWPose estimates."""

from dataclasses import dataclass
from math import dist, hypot
from pathlib import Path
from statistics import median

from judgekit.records.drift_results import LimbRatio, Proportions
from judgekit.vision.pose.keypoints import list_paired_names, read_joints

# A limb tilted 25 degrees toward the viewer appears 10% shorter, so a smaller change is not significant.
FORESHORTENING_FRACTION = 0.10
# Two lengths depend on four joints. With an error of 0.5% of the figure in each, this is three standard errors.
JOINT_ERROR_FRACTION = 0.03
MIN_LIMB_COUNT = 3  # with fewer, a longer limb is indistinguishable from a larger figure


def _define_bone_pair(name: str, start: str, end: str) -> dict[str, tuple[str, str]]:
    return dict(
        zip(list_paired_names(name), zip(list_paired_names(start), list_paired_names(end), strict=True), strict=True)
    )


_BONES = {
    "eye spacing": ("right eye", "left eye"),
    "head width": ("right ear", "left ear"),
    "neck": ("nose", "neck"),
    "shoulders": ("right shoulder", "left shoulder"),
    **_define_bone_pair("upper arm", "shoulder", "elbow"),
    **_define_bone_pair("forearm", "elbow", "wrist"),
    "torso": ("neck", "pelvis"),
    "hips": ("right hip", "left hip"),
    **_define_bone_pair("thigh", "hip", "knee"),
    **_define_bone_pair("shin", "knee", "ankle"),
}


@dataclass(frozen=True)
class Pose:
    """One person's joints in an image of `image_size`, (width, height)."""

    joints: dict[str, tuple[float, float]]  # (x, y) in image pixels; a missing joint is absent
    image_size: tuple[int, int]


def read_pose(path: Path, image_size: tuple[int, int]) -> Pose:
    """Read a pose file for an image of `image_size`. Raises InputError if the file is invalid."""
    joints = read_joints(path, image_size)
    # Some layouts lack the pelvis or the neck. Deriving them as midpoints makes all layouts comparable.
    for midpoint_name, paired_joint in (("pelvis", "hip"), ("neck", "shoulder")):
        endpoints = [joints[name] for name in list_paired_names(paired_joint) if name in joints]
        if len(endpoints) == 2 and (midpoint_name == "pelvis" or midpoint_name not in joints):
            (x1, y1), (x2, y2) = endpoints
            joints[midpoint_name] = (x1 + x2) / 2, (y1 + y2) / 2
    return Pose(joints, image_size)


def compare_poses(reference: Pose, candidate: Pose) -> Proportions:
    """Return each limb's length in both poses, in units of the reference's torso (or else its longest limb).

    The candidate is scaled by the median ratio of all limbs. Normalizing by its torso would flag every other limb when
    only the torso changed.
    """
    reference_lengths, candidate_lengths = _compute_bone_lengths(reference), _compute_bone_lengths(candidate)
    common_bones = [name for name in reference_lengths if name in candidate_lengths]
    unit_length = reference_lengths.get("torso") or max(reference_lengths.values(), default=1.0)
    scale = (
        median(candidate_lengths[name] / reference_lengths[name] for name in common_bones)
        if len(common_bones) >= MIN_LIMB_COUNT
        else None
    )
    xs, ys = zip(*reference.joints.values(), strict=True)
    noise = JOINT_ERROR_FRACTION * hypot(max(xs) - min(xs), max(ys) - min(ys)) / unit_length
    limbs = []
    for name in _BONES:
        reference_ratio = reference_lengths[name] / unit_length if name in reference_lengths else None
        candidate_ratio = candidate_lengths[name] / scale / unit_length if scale and name in candidate_lengths else None
        has_changed = (
            reference_ratio is not None
            and candidate_ratio is not None
            and abs(candidate_ratio - reference_ratio) > max(FORESHORTENING_FRACTION * reference_ratio, noise)
        )
        limbs.append(LimbRatio(name, reference_ratio, candidate_ratio, has_changed))
    return Proportions(_normalize_bones(reference), _normalize_bones(candidate), limbs)


def _get_bone_endpoints(pose: Pose) -> dict[str, tuple[tuple[float, float], tuple[float, float]]]:
    joints = pose.joints
    return {
        name: (joints[start], joints[end]) for name, (start, end) in _BONES.items() if start in joints and end in joints
    }


def _compute_bone_lengths(pose: Pose) -> dict[str, float]:
    return {name: dist(start, end) for name, (start, end) in _get_bone_endpoints(pose).items() if start != end}


def _normalize_bones(pose: Pose) -> list[tuple[float, float, float, float]]:
    """Return each bone as (x1, y1, x2, y2) in fractions of the image."""
    width, height = pose.image_size
    return [
        (start[0] / width, start[1] / height, end[0] / width, end[1] / height)
        for start, end in _get_bone_endpoints(pose).values()
    ]
