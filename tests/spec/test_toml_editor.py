import copy
import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judgekit.spec.toml_editor import TomlEditor

SAMPLE_TOML = '''\
# About the file.
name = "Mika"   # beside the name
controls = [
    "a.png",  # the baker
    "b.png",  # the sailor
]
note = """
[elements.not_a_table]
# not a comment
"""

[elements.hair]  # beside a header
"odd = key]" = 1
variants.dull = { saturation = -0.2 }  # beside a variant

# About the coat.
[elements.coat]
variants = { red = { hue = 40 } }

[stacks.both]
of = ["hair.dull", "coat.red"]

[elements.hair.variants.green]
hue = 85
'''


def apply_edit(text, method, *arguments, **options):
    editor = TomlEditor(text)
    getattr(editor, method)(*arguments, **options)
    return str(editor)


def test_new_key_is_inserted_before_comment_of_next_table():
    result = apply_edit(SAMPLE_TOML, "set_value", ("elements", "hair", "variants", "dark"), {"lightness": -0.3})
    assert result == SAMPLE_TOML.replace("a variant\n", "a variant\nvariants.dark = { lightness = -0.3 }\n")


def test_set_value_preserves_inline_comment():
    assert apply_edit(SAMPLE_TOML, "set_value", ("name",), "Ren") == SAMPLE_TOML.replace("Mika", "Ren")


def test_set_value_preserves_array_entry_comments():
    result = apply_edit(SAMPLE_TOML, "set_value", ("controls",), ["b.png", "c.png"])
    assert "# the sailor" in result
    assert tomllib.loads(result)["controls"] == ["b.png", "c.png"]


def test_remove_key_preserves_comment_of_next_table():
    result = apply_edit(SAMPLE_TOML, "remove_key", ("elements", "hair"))
    assert "# About the coat.\n[elements.coat]" in result
    assert list(tomllib.loads(result)["elements"]) == ["coat"]


def test_rename_key_updates_every_header():
    result = apply_edit(SAMPLE_TOML, "rename_key", ("elements", "hair"), "fringe")
    assert result == SAMPLE_TOML.replace("[elements.hair", "[elements.fringe")


def test_crlf_and_key_spelling_are_preserved():
    result = apply_edit(
        'Name = "A"\r\n[Elements.hair_colour]\r\nKeep = "x"', "set_value", ("elements", "hair_color", "keep"), "y"
    )
    assert result == 'Name = "A"\r\n[Elements.hair_colour]\r\nKeep = "y"\r\n'


@pytest.mark.parametrize(
    "text",
    [
        '[[judges]]\nmodel = "a"\n[judges.price]\ninput = 1\n\n# mine\n[[judges]]\nmodel = "b"\n[canvas]\nsize = 1\n',
        'judges = [{ model = "a", price = { input = 1 } }, { model = "b" }]  # mine\n[canvas]\nsize = 1\n',
    ],
)
def test_array_items_are_added_and_removed_in_both_notations(text):
    editor = TomlEditor(text)
    editor.add_table(("judges",), {"model": "c"}, is_array_item=True)
    editor.remove_array_item("judges", 0)
    assert tomllib.loads(str(editor)) == {"judges": [{"model": "b"}, {"model": "c"}], "canvas": {"size": 1}}
    assert "# mine" in str(editor)


NOTATIONS = [
    SAMPLE_TOML,
    '# one\nelements.hair.variants.dull.hue = 1\n# two\nelements.coat.keep = "x"',
    "# one\nelements = { hair = { variants = { dull = { hue = 1 } } }, coat = {} }\n# two\n",
    "# one\n[elements]\nhair = { keep = 'x' }\n# two\n[elements.coat.variants]\ndull = { hue = 2 }\n",
    "# one\n",
]
KEY_NAMES = st.sampled_from(["hair", "coat", "dull", "größe", "a b"])
EDIT_STEPS = st.tuples(
    st.sampled_from(["variant", "drop variant", "element", "drop", "rename_key"]), KEY_NAMES, KEY_NAMES, st.text()
)


@settings(max_examples=80)
@given(st.sampled_from(NOTATIONS), st.lists(EDIT_STEPS, max_size=5))
def test_arbitrary_edits_match_dict_edits_and_preserve_comments(text, steps):
    editor, expected = TomlEditor(text), copy.deepcopy(tomllib.loads(text))
    elements = expected.setdefault("elements", {})
    for step, element, other_name, description in steps:
        if step == "element" and element not in elements:
            editor.add_table(("elements", element), {"description": description})
            elements[element] = {"description": description}
        elif step == "variant" and element in elements:
            editor.set_value(("elements", element, "variants", other_name), {"edit": description})
            elements[element].setdefault("variants", {})[other_name] = {"edit": description}
        elif step == "drop variant":
            editor.remove_key(("elements", element, "variants", other_name))
            elements.get(element, {}).get("variants", {}).pop(other_name, None)
        elif step == "drop":
            editor.remove_key(("elements", element))
            elements.pop(element, None)
        elif step == "rename_key" and element in elements and other_name not in elements:
            editor.rename_key(("elements", element), other_name)
            elements[other_name] = elements.pop(element)
        # An implicit table disappears when its last key is removed.
        for name in [
            name
            for name in elements
            if not drop_empty_tables(elements[name]) and editor.get_value("elements", name) is None
        ]:
            del elements[name]
    assert drop_empty_tables(tomllib.loads(str(editor))) == drop_empty_tables(expected)
    assert set(re.findall(r"(?m)^# .*", text)) <= set(str(editor).split("\n"))


def drop_empty_tables(table):
    pruned = {key: drop_empty_tables(value) if isinstance(value, dict) else value for key, value in table.items()}
    return {key: value for key, value in pruned.items() if value != {}}
