"""Parsing of valid and invalid protocol and character files."""

import tomllib
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import judgekit
from judgekit.records.errors import ErrorCollector, InputError
from judgekit.spec.protocol import parse_protocol, read_protocol
from judgekit.spec.validation import ConfigLocation
from tests.support import synthetic_character
from tests.support.shared import REPOSITORY_ROOT
from tests.support.workspace import GPT


def list_planned_trials():
    return [(trial.variant, trial.description) for trial in judgekit.plan("protocol.toml").trials]


def test_all_errors_are_reported_with_file_key_and_suggestion(workspace):
    Path("cut.png").write_bytes(Path("front.png").read_bytes()[:600])
    workspace.write_protocol("sead = 3\nrepeats = 0", judges=(GPT, "antropic/claude", "local/sigilp"))
    workspace.write_character("""
        [elements.belt]
        layers = ["blet"]
        descripton = "typo"
        [elements.hair]
        variants.short = { image = "frnot.png" }
        variants.cut = { image = "cut.png" }
        variants.dull = { saturation = -16 }
        variants.pale = { lightness = 0.2 }
        [stacks.both]
        of = ["hair.short", "hair.dul"]
    """)
    lines = workspace.get_input_errors().splitlines()
    expected = [
        ("protocol.toml: sead:", "Did you mean 'seed'?"),
        ("protocol.toml: repeats:", "greater than or equal to 1"),
        ("protocol.toml: judges[2].model:", "Did you mean 'anthropic'?"),
        ("protocol.toml: judges[3].model:", "Did you mean 'local/siglip'?"),
        ("character.toml: elements.belt.descripton:", "Did you mean 'description'?"),
        ("character.toml: elements.belt.layers:", "Did you mean 'belt'?"),
        ("character.toml: elements.hair.variants.short.image:", "Did you mean 'front.png'?"),
        ("character.toml: elements.hair.variants.cut.image:", "cut.png: is damaged or cut short"),
        ("character.toml: elements.hair.variants.dull.saturation:", "-1"),
        ("character.toml: elements.hair.variants.pale:", "needs a `region`"),
        ("character.toml: stacks.both.of:", "Did you mean 'hair.dull'?"),
    ]
    assert [
        (start, end) for start, end in expected if not any(line.startswith(start) and end in line for line in lines)
    ] == []
    assert len(lines) == len(expected)


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ("", "has no variant to judge"),
        ('elements.a.variants.b = { image = "front.png", hue = 9 }', "exactly one of"),
        ('elements.a.variants.b = { image = "art\\new.png" }', "'single quotes'"),
        ('elements.a.variants.b = { image = "C:\\Users\\me.png" }', "'single quotes'"),
        ("elements.a.description = \u201cbelt\u201d", "straight quotes"),
        ('elements.a = { region = "#00ff77", variants.b.hue = 30 }', "selects no pixel"),
        ("elements.a = { region = [0, 0, 999, 9], variants.b.hue = 30 }", "256 x 256"),
        ("elements.a = { layers = 'belt', variants.b.hue = nan }", "finite"),
        ("elements.a.strip = true", "needs `layers` or a `description`"),
        (
            "elements.a.layers = 'hair'\nelements.b = { layers = 'belt', variants.c.swap.hair = 'front.png' }",
            "also changes a",
        ),
        ("elements.a.variants.b.image = 'x'\nstacks.s.of = ['a.b']", "two variants or more"),
        (
            "elements.a.layers = 'belt'\nelements.b.variants.c.image = 'front.png'\nstacks.s.of = ['a.removed', 'b.c']",
            "finished",
        ),
        ("x = " + "[" * 5000, "nested too deeply"),
        ("x" + ".y" * 50_000 + " = 1", "30 levels"),
        ("#" * 6_000_000, "limit of 5 MB"),
        ("".join(f"elements.a.variants.v{number}.hue = 1\n" for number in range(10_001)), "10,000 variants"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_character_reports_error(workspace, elements, message):
    workspace.write_character(elements)
    assert message in workspace.get_input_errors()


@pytest.mark.parametrize(
    "setting",
    [
        'api_key = "{}"',
        'api_key_env = "{}"',
        'base_url = "http://me:{}@localhost/v1"',
        'base_url = "http://localhost/?k={}"',
    ],
)
def test_api_key_in_protocol_is_rejected_and_not_echoed(workspace, setting):
    secret = "gsk_Abc123Def456Ghi789Jkl012Mno345"
    workspace.write_protocol(judge_settings=setting.format(secret))
    errors = workspace.get_input_errors()
    assert setting.partition(" ")[0] in errors and secret not in errors


@pytest.mark.parametrize(
    ("judges", "message"), [([GPT], "two judges or more"), (["human/ada", "human/Ada"], "one person")]
)
def test_panel_requires_two_independent_judges(workspace, judges, message):
    workspace.write_protocol(judges=judges)
    assert message in workspace.get_input_errors()


def test_bom_crlf_letter_case_and_decomposed_paths_are_accepted(workspace):
    workspace.save_image(
        unicodedata.normalize("NFD", "Art/長い 髪 ガ.PNG"),
        synthetic_character.draw_figure(long_hair=True),
        format="WEBP",
        lossless=True,
    )
    workspace.write_flat_character(
        "[elements.hair]\nvariants.long = { Image = 'art\\長い 髪 ガ.png', description = \"long\" }"
    )
    for name in ("protocol.toml", "character.toml"):
        text = Path(name).read_text(encoding="utf-8").replace("model", "MODEL").replace("openai/", "OpenAI/")
        Path(name).write_bytes(
            b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").replace("stranger.png", "STR*.png").encode()
        )
    assert list_planned_trials() == [("hair.long", "long"), ("unrelated", "stranger.png"), ("known-same", "")]


def test_character_can_be_inline_in_protocol(workspace):
    expected_trials = list_planned_trials()
    character = Path("character.toml").read_text().replace("[elements.", "[character.elements.")
    protocol = Path("protocol.toml").read_text().replace('character = "character.toml"', "")
    Path("protocol.toml").write_text(f"{protocol}\n[character]\n{character}")
    assert list_planned_trials() == expected_trials


@pytest.mark.parametrize("protocol", ["demo", "panel"])
@pytest.mark.parametrize("character", ["wren", "orin"])
def test_example_files_are_valid(protocol, character):
    errors, examples = ErrorCollector(), REPOSITORY_ROOT / "protocols"
    _, parsed_character = read_protocol(examples / f"{protocol}.toml", errors, examples / character / "character.toml")
    assert not errors.issues and set(parsed_character.elements) == {"hardware", "hairstyle", "costume", "hair_color"}


SPEC_KEYS = (
    "character name references layers controls elements stacks variants of image swap region box color judges model"
)
TOML_VALUES = st.recursive(
    st.one_of(
        st.booleans(), st.integers(), st.floats(), st.text(max_size=6), st.sampled_from([GPT, "*", "..", "#fff"])
    ),
    lambda children: (
        st.lists(children, max_size=4) | st.dictionaries(st.sampled_from(SPEC_KEYS.split()), children, max_size=4)
    ),
)
VALID_CHARACTER_TOML = (REPOSITORY_ROOT / "protocols" / "wren" / "character.toml").read_text(encoding="utf-8")


@given(st.data(), TOML_VALUES)
def test_arbitrary_value_at_any_key_is_parsed_or_reported(data, value):
    document = table = {"judges": [{"model": GPT}, {"model": GPT}], "character": tomllib.loads(VALID_CHARACTER_TOML)}
    while isinstance(table[key := data.draw(st.sampled_from(sorted(table)))], dict) and data.draw(st.integers(0, 4)):
        table = table[key]
    table[key] = value
    location = ConfigLocation(REPOSITORY_ROOT / "protocols" / "wren" / "protocol.toml", ErrorCollector())
    protocol, character = parse_protocol(document, location)
    if location.errors.issues:
        with pytest.raises(InputError) as error_info:
            location.errors.raise_if_any()
        assert all(issue.file and issue.message for issue in error_info.value.problems)
    else:
        assert len(protocol.seats) >= 2 and character.name and (character.references or character.layers)


def test_selected_judges_keep_base_url_in_any_spelling(workspace):
    servers = "".join(
        f'[[judges]]\nmodel = "OpenAI/own"\nbase_url = "http://localhost:{number}"\n' for number in (1, 2)
    )
    workspace.write_protocol(judges=[], tables=servers)
    for choices, ports in ((["OpenAI/own", "openai/OWN"], "12"), (["openai/own#2", "openai/own#1"], "21")):
        protocol, _ = read_protocol(Path("protocol.toml"), ErrorCollector(), judges=choices)
        assert "".join(judge.base_url[-1] for judge in protocol.seats) == ports


def test_layer_composite_must_match_reference(workspace):
    workspace.write_character(header='layers = "layers"\nreferences = ["front.png"]')
    assert list_planned_trials()
    workspace.save_image("front.png", synthetic_character.draw_figure(without=["boots"]))
    assert "do not add up" in workspace.get_input_errors()


@pytest.mark.parametrize("line", ['description = "a red bob\n', 'description = "a red bob'])
def test_missing_closing_quote_adds_hint(workspace, line):
    Path("character.toml").write_text(f'name = "Toy"\n{line}')
    assert workspace.get_input_errors().endswith("A closing quote is missing.")
