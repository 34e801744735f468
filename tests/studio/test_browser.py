"""End-to-end tests of the studio in Chromium."""

import io
import tomllib

import pytest
from PIL import Image
from playwright.sync_api import expect

import judgekit
from tests.support.browser import PHONE_VIEWPORT, fits_viewport
from tests.support.studio import block_on_belt_variant
from tests.support.workspace import get_findings_by_element

pytestmark = pytest.mark.browser

expect.set_options(timeout=20_000)


def click_button(page, name):
    page.get_by_role("button", name=name).first.click()


def wait_for_page(page, page_name):
    page.wait_for_url(f"**/{page_name}*")
    expect(page.locator("body.ready")).to_be_attached()


def click_link(page, name, page_name):
    page.get_by_role("link", name=name).first.click()
    wait_for_page(page, page_name)


def click_image(page, x, y, **options):
    box = page.locator("#pointer").bounding_box()
    page.locator("#pointer").click(position={"x": x * box["width"], "y": y * box["height"]}, **options)


def read_character_toml(workspace):
    return tomllib.loads((workspace.directory / "character.toml").read_text())


def test_workflow_from_uploaded_layers_to_decision_and_retraction(studio_url, workspace, open_page):
    def reject_missing_boots_as_gpt(appearance, call):
        are_boots_missing = (
            min(Image.open(io.BytesIO(call.images[1])).convert("RGB").resize((256, 256)).getpixel((128, 240))) > 240
        )
        return "different" if are_boots_missing and "gpt" in call.model else "same"

    workspace.set_judge_rule(reject_missing_boots_as_gpt)
    page = open_page(studio_url)
    expect(page.locator("body.ready")).to_be_attached()
    page.set_input_files("[name=art]", {"name": "notes.png", "mimeType": "image/png", "buffer": b"no picture"})
    click_button(page, "Start")
    expect(page.locator("dialog")).to_contain_text("notes.png is not an image")
    click_button(page, "Cancel")
    page.set_input_files("[name=art]", sorted(workspace.directory.glob("layers/*")))
    page.get_by_role("textbox", name="Name").fill("Mika")
    page.get_by_label("The layers of one drawing").check()
    click_button(page, "Start")
    wait_for_page(page, "parts")

    # Overwrite the generated files with fixed ones. The page detects the change on disk.
    (workspace.directory / "mika" / "character.toml").write_text('name = "Mika"  # my note\nlayers = "layers"\n')
    (workspace.directory / "mika" / "protocol.toml").write_text((workspace.directory / "protocol.toml").read_text())
    expect(page.get_by_role("heading", name="Point at a part")).to_be_visible()
    click_image(page, 0.5, 0.93)
    expect(page.get_by_role("textbox", name="Name")).to_have_value("boots")
    page.get_by_role("textbox", name="Name").fill("Green boots")
    page.get_by_role("link", name="Done").click()
    click_link(page, "Next", "variants")
    page.get_by_label("Saturation").fill("-20")
    expect(page.locator("#caption")).to_have_text("Preview, not added yet")
    click_button(page, "Add variant")
    expect(page.locator("#caption")).to_have_text("green boots: duller")
    click_link(page, "Next", "others")
    page.set_input_files("#controls [type=file]", workspace.directory / "stranger.png")
    expect(page.locator("#controls")).to_contain_text("stranger.png")
    click_link(page, "Next", "judges")
    expect(page.locator(".price")).to_contain_text("$0.0")
    assert not workspace.server.calls
    click_button(page, "Run")
    wait_for_page(page, "results")
    click_link(page, "need", "review")

    case = page.locator(".case.current")
    case.get_by_label("Why: green boots").fill("Fans ask about them.")
    case.get_by_role("button", name="Keep it").click()
    expect(case.locator(".memo")).to_contain_text("Fans ask about them.")
    ledger = judgekit.ledger("mika/character.toml")
    assert [(decision.decision, decision.variant) for decision in ledger.decisions] == [("keep", "green_boots.removed")]
    assert get_findings_by_element(ledger) == {"green_boots": "boundary"}
    assert "# my note" in (workspace.directory / "mika" / "character.toml").read_text()
    workspace.pop_calls()
    assert judgekit.run("mika/protocol.toml").run == "mika-0001"
    assert not workspace.pop_calls()

    case.get_by_text("Retract its votes").click()
    case.get_by_label("Why retract").fill("The feet are missing too.")
    case.get_by_role("button", name="Retract").click()
    expect(case).to_contain_text("Retracted on")
    click_link(page, "Ledgers", "ledgers")
    expect(page.locator("main")).to_contain_text("The feet are missing too.")
    assert get_findings_by_element(judgekit.ledger("mika/character.toml")) == {"green_boots": "tolerant"}
    page.get_by_role("link", name="Toy").click()
    expect(page.get_by_role("columnheader")).to_contain_text(["Mika", "Toy"])


def test_stopped_run_resumes_and_human_judge_rates_blind(studio_url, workspace, open_page):
    blocked_event, release_event = block_on_belt_variant(workspace)
    page = open_page(studio_url, "c/character/judges")
    expect(page.locator(".price")).to_be_visible()
    page.get_by_label("Their name").fill("Sam Ó")
    page.keyboard.press("Enter")
    expect(page.locator(".selected-judges")).to_contain_text("Sam Ó")
    expect(page.get_by_label("Their name")).to_be_empty()
    click_button(page, "Run")
    expect(page.locator("progress").first).to_be_visible()
    expect(page.locator("#image-grid img")).to_have_count(
        1
    )  # only the reference, because a human judge may see this page
    assert blocked_event.wait(30)
    click_button(page, "Stop")
    expect(page.get_by_role("heading", name="Stopped")).to_be_visible()
    assert judgekit.show().status == "incomplete"
    release_event.set()
    click_button(page, "Go on")
    wait_for_page(page, "results")
    click_button(page, "Rate blind as Sam Ó")
    click_button(page, "No, it is new")
    expect(page.locator("#candidate")).to_be_visible()
    assert "belt" not in page.content()
    click_button(page, "Yes, the same")
    click_button(page, "Stop for now")
    wait_for_page(page, "results")
    assert [run.run for run in judgekit.list_runs()] == ["toy-0001"]
    assert sum(vote.judge == "human/Sam Ó" for trial in judgekit.show().trials for vote in trial.votes) == 1


@pytest.mark.model
def test_flat_image_is_editable_by_keyboard_and_touch_on_phone(studio_url, workspace, open_page):
    workspace.write_flat_character("")
    page = open_page(studio_url, "c/character/parts", viewport=PHONE_VIEWPORT, has_touch=True, color_scheme="dark")
    expect(page.locator("body.ready")).to_be_attached()
    page.locator("#pointer").focus()
    for key in ["ArrowDown"] * 6 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#marks .spotlight")).to_be_visible()
    (part,) = read_character_toml(workspace)["elements"].values()
    box = page.locator("#pointer").bounding_box()
    page.locator("#pointer").tap(position={"x": box["width"] / 2, "y": box["height"] * 0.08})
    page.wait_for_function("() => !document.querySelector('[aria-busy]')")
    assert next(iter(read_character_toml(workspace)["elements"].values()))["region"] != part["region"]
    page.keyboard.press("Control+z")
    expect(page.locator("#toast")).to_contain_text("Undone")
    assert list(read_character_toml(workspace)["elements"].values()) == [part]
    for name in ["parts", "variants", "others", "judges", "results", "ledgers"]:
        page.goto(f"{studio_url}c/character/{name}")
        assert fits_viewport(page), name
