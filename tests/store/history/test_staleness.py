import json
import sqlite3
from contextlib import closing

import pytest

import judgekit
from tests.support import synthetic_character
from tests.support.workspace import ELEMENTS_TOML

MASKED_TOML = '[elements.gear]\nregion = "mask.png"\nvariants.dark = { lightness = -0.2 }\n'
TWO_VARIANTS_TOML = """[elements.hair]
layers = ["hair"]
variants.dull = { saturation = -0.3 }
variants.dark = { lightness = -0.2 }
"""


def reject_missing_belt(features, call):
    return "different" if "belt" in features.missing_elements else "same"


def get_states(result):
    return {finding.element: (finding.finding, finding.stale) for finding in result.measured}


def test_punctuation_edit_keeps_a_failure_and_new_question_names_it(workspace):
    workspace.set_judge_rule(reject_missing_belt)
    workspace.write_protocol('question = "Is this the same character?"')
    workspace.run_protocol()
    workspace.write_character('[elements.badge]\nlayers = ["badge"]\n')
    workspace.write_protocol('question = "is this  the same character"')
    assert workspace.run_protocol().notices == []
    ledger = judgekit.ledger("Toy")
    assert (get_states(ledger)["belt"], ledger.question) == (("essential", False), "is this  the same character")
    workspace.write_protocol('question = "Would a fan know her?"')
    assert workspace.run_protocol().notices == [
        'The question has changed since toy-0002, which asked "is this  the same character". Earlier evidence on '
        "belt (essential), badge (droppable) and hair_color (tolerant) is now stale."
    ]
    assert get_states(judgekit.ledger("Toy"))["belt"] == ("essential", True)


@pytest.mark.slow
def test_tolerance_survives_punctuation_edit_and_is_named_after_a_new_question(workspace):
    workspace.write_protocol('question = "Same character?"')
    judgekit.sweep("protocol.toml", "hair_color", axes=["lightness"])
    workspace.write_protocol('question = "Same character."')
    workspace.run_protocol()
    assert [tolerance.stale for tolerance in judgekit.ledger("Toy").tolerances] == [False, False]
    workspace.write_protocol('question = "Would a fan know her?"')
    assert "hair_color (tolerances)" in workspace.run_protocol().notices[0]


def test_new_reference_says_that_decisions_still_apply(workspace):
    workspace.run_protocol()
    judgekit.decide("Toy", "belt", "keep", why="It is on the mugs.")
    workspace.save_image("layers/6_hair.png", synthetic_character.draw_layers(long_hair=True)["6_hair"])
    (notice,) = workspace.run_protocol().notices
    assert notice.startswith("The reference has changed since toy-0001.") and "Earlier decisions still apply" in notice


def test_corrected_mask_makes_finding_stale_and_resaved_mask_does_not(workspace):
    layers = synthetic_character.draw_layers()
    workspace.save_image("mask.png", layers["4_badge"])
    workspace.write_flat_character(MASKED_TOML)
    workspace.set_judge_rule(lambda features, call: "different")
    workspace.run_protocol()
    workspace.save_image("mask.png", layers["4_badge"], compress_level=0)
    assert get_states(judgekit.ledger("Toy")) == {"gear": ("essential", False)}
    workspace.save_image("mask.png", layers["3_belt"])
    assert get_states(judgekit.ledger("Toy")) == get_states(judgekit.show()) == {"gear": ("essential", True)}
    workspace.write_flat_character(MASKED_TOML.replace("dark", "dim"))
    workspace.set_judge_rule(lambda features, call: "same")
    assert "Earlier evidence on gear (essential) is now stale." in workspace.run_protocol().notices[0]
    ledger = judgekit.ledger("Toy")
    assert get_states(ledger) == {"gear": ("tolerant", False)}
    assert ledger.revisions[-1].why.startswith("Its region or recipe has changed.")


def test_part_that_takes_a_name_does_not_inherit_its_finding(workspace):
    workspace.run_protocol()
    workspace.write_character(ELEMENTS_TOML.replace('["belt"]', '["boots"]'))
    assert [finding.element for finding in judgekit.ledger("Toy").measured if finding.stale] == ["belt"]
    workspace.write_character()
    assert not any(finding.stale for finding in judgekit.ledger("Toy").measured)


def test_equivalent_definition_is_current_after_resuming_without_calls(workspace):
    belt_toml = '[elements.belt]\nlayers = ["belt"]\nvariants.bare = { strip = true, description = "bare" }'
    workspace.write_character(belt_toml)
    first = workspace.run_protocol()
    workspace.pop_calls()
    workspace.write_character(belt_toml.replace('["belt"]', '["BELT"]'))
    assert workspace.run_protocol().run == first.run and not workspace.server.calls
    assert not any(finding.stale for finding in judgekit.ledger("Toy").measured)


def test_edited_failing_recipe_does_not_leave_a_current_pass(workspace):
    workspace.write_character(TWO_VARIANTS_TOML)
    workspace.set_judge_rule(lambda features, call: "different" if features.hair_chroma < 0.75 else "same")
    assert [item.verdict for item in workspace.run_protocol().measured[0].evidence] == ["same", "different"]
    workspace.write_character(TWO_VARIANTS_TOML.replace("-0.3", "-0.1"))
    assert get_states(judgekit.ledger("Toy")) == {"hair": ("essential", True)}


@pytest.mark.parametrize(("hue_shift", "is_stale"), [(120, True), (8, False)])
def test_released_lock_is_stale_if_it_reverted_more_than_drift(output_from_af3ddfe, hue_shift, is_stale):
    metrics = {"rgb_distance": 9, "spread_change": 0, "chroma_change": 0, "lightness_shift": 0, "delta_e": 9}
    measurement = {"element": "hair_color", "drift": "drifted", "reference_color": "#c0504d"}
    inspection = {"drift": "drifted", "readings": [measurement | {"lenses": metrics | {"hue_shift": hue_shift}}]}
    with closing(sqlite3.connect("runs/judgekit.db")) as database, database:
        # The released store has no color lock, so its stack's trial is relabelled as one.
        database.execute(
            """UPDATE trials SET role = 'variant', variant = 'hairstyle.long (color locked)', locks = 'hairstyle.long',
            elements = '["hairstyle"]', locked_colors = '["hair_color"]' WHERE run = 'toy-0001' AND variant = 'plain'"""
        )
        database.execute("UPDATE trials SET inspection = ? WHERE variant = 'hairstyle.long'", [json.dumps(inspection)])
    for result in (judgekit.ledger("toy"), judgekit.show("toy-0001")):
        # hairstyle.long was doubted and its lock passed, which implicates hair_color.
        assert {f.element for f in result.measured if f.stale} == ({"hairstyle", "hair_color"} if is_stale else set())


def test_ledger_is_readable_while_the_file_has_invalid_elements(workspace):
    workspace.run_protocol()
    invalid_toml = '[elements."a.b"]\nlayers = ["boots"]\n[elements.cape]\nvariants.v = { image = "layers" }\n'
    workspace.write_character(ELEMENTS_TOML + invalid_toml)
    assert get_states(judgekit.ledger("Toy"))["belt"] == ("droppable", False)
