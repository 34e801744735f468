import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import judgekit
from judgekit.records.identifiers import make_ledger_id
from tests.support import synthetic_character
from tests.support.workspace import get_findings_by_element

SINGLE_VARIANT_TOML = 'elements.coat.variants.v = { image = "marked.png" }'


@pytest.mark.parametrize(("first", "second"), [("कमल", "कमला"), ("सीता", "सीतू"), ("มานี", "มานู"), ("நிலா", "நீலா")])
def test_vowel_marks_distinguish_names(first, second):
    assert (make_ledger_id(first), make_ledger_id(second)) == (first, second)


@given(st.text())
def test_ledger_id_is_valid_directory_name(name):
    ledger_id = make_ledger_id(name)
    assert 0 < len(ledger_id.encode()) <= 200 and not set(ledger_id) & set('/\\.:*?"<>| \0')


@pytest.mark.slow
def test_two_characters_of_one_name_have_separate_ledgers(workspace):
    workspace.run_protocol()
    judgekit.decide("Toy", "belt", "keep", why="It is on the mugs.")
    before = judgekit.ledger("Toy")
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True))
    workspace.save_image("marked.png", synthetic_character.draw_figure(long_hair=True, marker_index=3))
    Path("other.toml").write_text(
        f'name = "Toy"\nreferences = ["long.png"]\ncontrols = ["stranger.png"]\n{SINGLE_VARIANT_TOML}'
    )
    other = workspace.run_protocol(character="other.toml")
    assert (other.run, other.decisions) == ("toy-2-0001", []) and 'id = "toy"' in other.notices[0]
    assert workspace.run_protocol(character="other.toml").run == other.run
    assert judgekit.ledger("toy") == judgekit.ledger("character.toml") == before
    assert list(get_findings_by_element(judgekit.ledger("other.toml"))) == ["coat"]
    with pytest.raises(judgekit.InputError, match="more than one character"):
        judgekit.decide("Toy", "belt", "drop", why="Which one?")
    assert "coat" not in next(p for p in judgekit.export("toy-0001") if p.name == "measured.csv").read_text()


def test_copied_project_retains_ledger_and_tracks_its_own_artwork(workspace, tmp_path_factory, monkeypatch):
    workspace.run_protocol()
    original = Path.cwd()
    monkeypatch.chdir(shutil.copytree(original, tmp_path_factory.mktemp("copy") / "project"))
    workspace.save_image("layers/7_hat.png", synthetic_character.draw_layer("rectangle", (90, 0, 160, 20), (0, 0, 0)))
    assert all(finding.stale for finding in judgekit.ledger("Toy").measured + judgekit.show().measured)
    assert workspace.run_protocol().run == "toy-0002"
    assert not any(finding.stale for finding in judgekit.ledger("Toy", runs=original / "runs").measured)


@pytest.mark.slow
def test_reading_history_imports_no_image_or_validation_library(workspace):
    workspace.set_judge_rule(lambda features, call: "different")
    workspace.run_protocol()
    judgekit.sweep("protocol.toml", "hair_color", axes=["lightness"])
    script = """import sys, judgekit
assert not any(entry.stale for entry in judgekit.ledger("Toy").tolerances + judgekit.show("toy-0001").measured)
judgekit.ledger("character.toml"), judgekit.list_runs()
print(*{"numpy", "cv2", "PIL", "pydantic"} & set(sys.modules))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


def test_read_only_store_is_readable_and_rejects_writes(output_from_af3ddfe, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not restrict root
    assert get_findings_by_element(judgekit.ledger("character.toml"))["belt"] == "essential"
    with pytest.raises(judgekit.InputError, match="read-only"):
        judgekit.retract("Toy", "belt.removed", why="Because.")


def test_renamed_character_file_causes_no_name_warning(workspace):
    workspace.run_protocol()
    Path("character.toml").rename("toy.toml")
    protocol = Path("protocol.toml")
    protocol.write_text(protocol.read_text().replace("character.toml", "toy.toml"))
    assert workspace.run_protocol().notices == []


def write_flat_file(path, reference, name="Toy", header=""):
    Path(path).write_text(f'{header}\nname = "{name}"\nreferences = ["{reference}"]\nelements.coat = {{}}\n')


@pytest.fixture
def decided_character(workspace):
    """Return the decision on the coat of Toy, whose file is toy.toml."""
    write_flat_file("toy.toml", "front.png")
    return judgekit.decide("toy.toml", "coat", "keep", why="It is on the mugs.")


def test_changed_name_keeps_both_ledgers(workspace):
    workspace.run_protocol()
    decision = judgekit.decide("Toy", "belt", "keep", why="It is on the mugs.")
    before = judgekit.ledger("Toy")
    workspace.write_character(name="Robin")
    assert judgekit.ledger("Robin").measured == before.measured
    assert judgekit.plan("protocol.toml").character == "toy"
    result = workspace.run_protocol()
    assert (result.run, result.name, result.decisions, result.notices) == ("toy-0002", "Robin", [decision], [])
    assert judgekit.ledger("robin") == judgekit.ledger("toy") == judgekit.ledger("character.toml")


@pytest.mark.parametrize("path", ["toy.toml", "robin.toml"])
def test_renamed_character_keeps_decisions_through_later_edits(workspace, decided_character, path):
    Path("toy.toml").unlink()
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True))
    for reference, header in [("front.png", ""), ("long.png", ""), ("long.png", 'id = "robin"')]:
        write_flat_file(path, reference, "Robin", header)
        assert judgekit.ledger(path).decisions == [decided_character]


@pytest.mark.parametrize("path", ["toy.toml", "other.toml"])
def test_other_character_with_same_name_and_elements_inherits_no_decision(decided_character, path):
    Path("toy.toml").unlink()
    write_flat_file(path, "stranger.png")
    assert judgekit.ledger(path).decisions == []
    judgekit.decide(path, "coat", "drop", why="It has none.")
    assert (judgekit.ledger(path).character, judgekit.ledger("toy").decisions) == ("toy-2", [decided_character])
    write_flat_file(path, "front.png")
    assert judgekit.ledger(path).decisions == [decided_character]


def test_new_character_in_a_known_file_causes_warning_and_can_be_joined_by_id(workspace):
    workspace.run_protocol()
    workspace.save_image("layers/7_hat.png", synthetic_character.draw_layer("rectangle", (90, 0, 160, 20), (0, 0, 0)))
    workspace.write_character(name="Robin")
    result = workspace.run_protocol()
    assert result.character == "robin" and 'add id = "toy"' in result.notices[0]
    Path("character.toml").write_text('id = "toy"\n' + Path("character.toml").read_text())
    assert judgekit.ledger("character.toml").character == "toy"
