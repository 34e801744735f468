"""Editing of a protocol's judges, budget and image generator."""

from judgekit.judges.base import JudgeKind
from judgekit.judges.registry import load_provider
from judgekit.providers.generators import validate_generator_config
from judgekit.records.errors import ErrorCollector, InputError, ValidationIssue, make_input_error
from judgekit.records.filesystem import format_relative_path
from judgekit.records.judging import GeneratorConfig
from judgekit.spec.protocol import parse_protocol
from judgekit.spec.toml_editor import TomlEditor
from judgekit.spec.validation import ConfigLocation
from judgekit.studio.editing.transaction import EditTransaction
from judgekit.studio.editing.views import UploadedFile

OPENAI_IMAGE_MODEL = "openai/gpt-image-2.6-flare"


def parse_provider_name(model: str) -> str:
    """Return the normalized provider prefix of `model`, such as "openai"."""
    return model.partition("/")[0].strip().lower()


def list_judge_models(protocol_toml: TomlEditor) -> list[str]:
    """Return each judge's `model` as written, including invalid ones so that they can be removed."""
    entries = protocol_toml.get_value("judges")
    return [_get_entry_model(entry) for entry in entries] if isinstance(entries, list) else []


def add_judge(transaction: EditTransaction, model: str) -> list[str]:
    """Append a judge to the protocol, and return the models of the likeness checks that it replaces.

    The second judge that reads the question completes a panel, and the likeness checks are then removed: one dissenting
    vote splits a verdict, so they would override whatever the panel agrees on. Raises `InputError` if `model` is
    invalid, or is already listed and its provider is not repeatable.
    """
    _validate_protocol_data(transaction, {"judges": [model]}, "judges[")
    if not isinstance(transaction.protocol_toml.get_value("judges"), list | None):
        raise make_input_error(
            "should be a list of tables, each under [[judges]]", transaction.project.protocol_path, "judges"
        )
    existing_models = [judge.casefold() for judge in list_judge_models(transaction.protocol_toml)]
    if model.casefold() in existing_models and not _load_model_provider(model).repeatable:
        raise make_input_error(f"{model} is a judge already, and would only say the same again.")
    transaction.protocol_toml.add_table(("judges",), {"model": model}, is_array_item=True)
    models = list_judge_models(transaction.protocol_toml)
    reads_question_flags = [_reads_question(judge) for judge in models]
    if not reads_question_flags[-1] or reads_question_flags.count(True) != 2:
        return []
    removed_indices = [index for index, reads_question in enumerate(reads_question_flags) if reads_question is False]
    for index in reversed(removed_indices):
        remove_judge(transaction, index)
    return [models[index] for index in removed_indices]


def remove_judge(transaction: EditTransaction, index: int) -> None:
    """Remove the judge at `index`. Fewer than two judges may remain, which `plan` and `run` then report."""
    if not 0 <= index < len(list_judge_models(transaction.protocol_toml)):
        raise make_input_error("That judge is no longer in the list.")
    transaction.protocol_toml.remove_array_item("judges", index)


def set_budget(transaction: EditTransaction, budget_usd: float) -> None:
    """Set the protocol's spending limit. Raises `InputError` if `budget_usd` is invalid."""
    _validate_protocol_data(transaction, {"budget_usd": budget_usd}, "budget_usd")
    transaction.protocol_toml.set_value(("budget_usd",), budget_usd)


def set_openai_generator(transaction: EditTransaction) -> None:
    """Replace the protocol's image generator with `OPENAI_IMAGE_MODEL`."""
    remove_generator(transaction)
    transaction.protocol_toml.add_table(("generator",), {"model": OPENAI_IMAGE_MODEL})


def set_comfyui_generator(transaction: EditTransaction, workflow: UploadedFile) -> None:
    """Replace the image generator with ComfyUI at its default local URL. Raises `InputError` for a bad `workflow`."""
    file = transaction.project.character_path.parent / transaction.attach_file(
        "", "comfyui_workflow.json", workflow.data
    )
    validate_generator_config(GeneratorConfig("comfyui", workflow=str(file)))
    remove_generator(transaction)
    path = format_relative_path(file, transaction.project.protocol_path.parent)
    transaction.protocol_toml.add_table(("generator",), {"model": "comfyui", "workflow": path})


def remove_generator(transaction: EditTransaction) -> None:
    """Remove the protocol's image generator, if it has one."""
    transaction.protocol_toml.remove_key(("generator",))


def _validate_protocol_data(transaction: EditTransaction, data: dict[str, object], key_prefix: str) -> None:
    """Parse `data` as a protocol, and raise `InputError` for the issues whose key starts with `key_prefix`."""
    errors = ErrorCollector()
    parse_protocol(
        data, ConfigLocation(transaction.project.protocol_path, errors), transaction.loaded_project.character
    )
    if messages := dict.fromkeys(issue.message for issue in errors.issues if issue.key.startswith(key_prefix)):
        raise InputError(
            *(
                ValidationIssue(message, key="The budget" if "budget_usd" in data else "The judge")
                for message in messages
            )
        )


def _load_model_provider(model: str) -> JudgeKind:
    return load_provider(parse_provider_name(model))


def _reads_question(model: str) -> bool | None:
    """Return whether the judge `model` reads the question, or None if its provider is unknown."""
    try:
        return _load_model_provider(model).reads_question
    except InputError:
        return None


def _get_entry_model(entry: object) -> str:
    if isinstance(entry, dict):
        entry = next((value for key, value in entry.items() if key.lower() == "model"), "")
    return str(entry)
