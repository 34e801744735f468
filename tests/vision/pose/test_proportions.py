import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.records.errors import InputError
from judgekit.vision.pose.proportions import Pose, compare_poses, read_pose

IMAGE_SIZE = (400, 800)
HEAD = [(200, 100), (200, 170)]
ARMS = [(140, 170), (120, 290), (110, 400), (260, 170), (280, 290), (290, 400)]
LEGS = [(165, 390), (165, 540), (165, 690), (235, 390), (235, 540), (235, 690)]
FACE = [(185, 85), (215, 85), (165, 95), (235, 95)]
COCO = HEAD + ARMS + LEGS + FACE
WHOLE_BODY = [COCO[index] for index in (0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10)] + [(1, 1)] * 116
BODY_25 = [*HEAD, *ARMS, (200, 390), *LEGS, *FACE, *[(200, 720)] * 6]


def build_frame(points, **canvas):
    numbers = [number for point in points for number in ((*point, 0.9) if point else (0, 0, 0))]
    return {"people": [{"pose_keypoints_2d": numbers, "face_keypoints_2d": None}], **canvas}


def scale_points(points, scale_x, scale_y):
    return [(x * scale_x, y * scale_y) for x, y in points]


@pytest.fixture(scope="module")
def load_pose(tmp_path_factory):
    path = tmp_path_factory.mktemp("pose") / "pose.json"

    def write_and_read(document, size=IMAGE_SIZE):
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        return read_pose(path, size)

    return write_and_read


def list_changed_limbs(reference, candidate):
    return [limb.name for limb in compare_poses(reference, candidate).limbs if limb.moved]


@pytest.mark.parametrize(
    "document",
    [
        [build_frame(COCO)],
        build_frame(BODY_25),
        [build_frame(scale_points(COCO, 1.28, 1.28), canvas_width=512, canvas_height=1024)],
        build_frame(scale_points(COCO, 1 / 400, 1 / 800), canvas_width=512, canvas_height=1024),
        build_frame(scale_points(COCO, 1 / 400, 1 / 800)),
        [{"people": [{"pose_keypoints_2d": [[x, y, 1.0] for x, y in COCO]}], "canvas_width": 400}],
        {"people": {"pose_keypoints_2d": COCO}},
        {"version": 1.0, "people": [{"pose_keypoints": build_frame(COCO)["people"][0]["pose_keypoints_2d"]}]},
        {"poses": [{"people": build_frame(COCO)["people"] + build_frame([None] * 18)["people"]}]},
        {"pose_keypoints_2d": COCO},
        {"width": 200, "height": 400, "keypoints": scale_points(COCO, 0.5, 0.5)},
        {"width": 400, "height": 800, "keypoints": [COCO]},
        {
            "bodies": {
                "candidate": scale_points(COCO[::-1], 1 / 400, 1 / 800),
                "subset": [[17.0 - index for index in range(18)]],
            }
        },
        {"candidate": [[x, y, 0.9, index] for index, (x, y) in enumerate(COCO)], "subset": [[*range(18), 30.5, 18]]},
        {"bodies": COCO, "body_scores": [list(range(18))]},
        [{"keypoints": WHOLE_BODY, "keypoint_scores": [0.8] * 133}],
    ],
)
def test_all_file_formats_give_same_joints(load_pose, document):
    joints = load_pose(build_frame(COCO)).joints
    assert joints["left knee"] == (235, 540)
    assert load_pose(document).joints == {name: pytest.approx(point) for name, point in joints.items()}


def test_bones_are_normalized_and_ordered_from_head_to_feet(load_pose):
    bones = compare_poses(load_pose(build_frame(COCO)), load_pose(build_frame(COCO))).bones
    assert bones[0] == (185 / 400, 85 / 800, 215 / 400, 85 / 800)
    assert bones[-1] == (235 / 400, 540 / 800, 235 / 400, 690 / 800)


@given(st.floats(0.2, 5), st.floats(-3, 3), st.lists(st.floats(-4, 4), min_size=19, max_size=19))
def test_scale_rotation_and_small_jitter_flag_no_limb(load_pose, scale, quarter_turns, jitter):
    reference = load_pose(build_frame(COCO))
    points = zip(reference.joints.items(), jitter, strict=True)
    transformed = {
        name: (complex(x, y) + complex(offset, -offset)) * scale * 1j**quarter_turns
        for (name, (x, y)), offset in points
    }
    assert (
        list_changed_limbs(
            reference, Pose({name: (point.real, point.imag) for name, point in transformed.items()}, IMAGE_SIZE)
        )
        == []
    )


def test_only_the_limbs_that_changed_are_flagged(load_pose):
    long_torso = [(x, y + 50) for x, y in LEGS]
    long_shins = [(x, y + 40 if y == 690 else y) for x, y in LEGS]
    assert list_changed_limbs(
        load_pose(build_frame(COCO)), load_pose(build_frame(HEAD + ARMS + long_torso + FACE))
    ) == ["torso"]
    assert list_changed_limbs(
        load_pose(build_frame(COCO)), load_pose(build_frame(HEAD + ARMS + long_shins + FACE))
    ) == [
        "right shin",
        "left shin",
    ]


def test_missing_joints_stay_missing(load_pose):
    proportions = compare_poses(load_pose(build_frame(COCO)), load_pose(build_frame(HEAD + ARMS + [None] * 6 + FACE)))
    missing = [limb for limb in proportions.limbs if limb.ratio is None]
    assert [limb.name for limb in missing] == ["torso", "hips", "right thigh", "left thigh", "right shin", "left shin"]
    assert not any(limb.moved for limb in proportions.limbs)
    assert len(proportions.bones) == len(proportions.reference_bones) - 6


@pytest.mark.parametrize("missing", [None, [0, 0, 0], [-1, -1], [None, None, 0], [9, 9, 0]])
def test_missing_joint_in_nested_list_is_omitted(load_pose, missing):
    assert "nose" not in load_pose({"people": [{"pose_keypoints_2d": [missing, *COCO[1:]]}]}).joints


KEYS = st.sampled_from(["people", "poses", "pose_keypoints_2d", "keypoints", "bodies", "subset", "candidate", "width"])
VALUES = st.none() | st.floats() | st.text(max_size=2) | st.just(COCO)


@pytest.mark.slow
@given(st.recursive(VALUES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3)))
def test_any_json_parses_or_raises_error_naming_file(load_pose, document):
    try:
        assert load_pose(json.dumps(document)).joints
    except InputError as error:
        assert "pose.json" in str(error)


def test_single_limb_gives_no_ratios(load_pose):
    proportions = compare_poses(load_pose(build_frame(COCO)), load_pose(build_frame(HEAD + [None] * 16)))
    assert (len(proportions.bones), {limb.ratio for limb in proportions.limbs}) == (1, {None})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("{", "is not JSON"),
        ("3", "is not an OpenPose"),
        ([build_frame(COCO)] * 2, "2 frames"),
        ({"people": build_frame(COCO)["people"] * 2}, "2 people"),
        ({"people": []}, "0 people"),
        (build_frame(COCO[:16]), "18 joints"),
        (build_frame([(float("nan"), 1), *COCO[1:]]), "18 joints"),
        (build_frame([None] * 18), "no joint"),
        (build_frame(COCO, canvas_width=0), "canvas_width"),
        (build_frame(COCO, canvas_width=800, canvas_height=400), "another shape"),
    ],
)
def test_invalid_file_error_names_file_and_reason(load_pose, document, message):
    with pytest.raises(InputError, match=f"pose.json.*{message}"):
        load_pose(document)
