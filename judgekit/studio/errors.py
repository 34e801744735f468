"""Conversion of exceptions and validation issues to messages for the user."""

import logging
import os
import sqlite3
from pathlib import Path

from judgekit.records.errors import InputError, ValidationIssue
from judgekit.report.display_labels import format_sentence, humanize_name
from judgekit.studio.editing.views import ProjectView


def format_error_messages(error: Exception, root_directory: Path) -> list[str]:
    """Return the messages to display for `error`. An unexpected exception is logged and gets a generic message."""
    if isinstance(error, InputError):
        return [format_validation_issue(issue, root_directory) for issue in error.problems]
    if isinstance(error, OSError | sqlite3.Error):
        reason = getattr(error, "strerror", None) or error
        return [f"The studio could not read or write its folder ({reason}). What was saved before is safe."]
    # An unexpected exception's message may contain sensitive data, so it is only logged.
    logging.getLogger("judgekit.studio").error("Unhandled exception in the studio", exc_info=error)
    return ["Something went wrong inside judgekit. Your work is saved, and the terminal has the details."]


def format_project_errors(project_view: ProjectView, root_directory: Path) -> list[str]:
    """Return one message for each validation error of a project.

    A missing mask is reported once, however many variants depend on it, with a fix that needs no text editor.
    """
    parts_by_mask_key = {f"elements.{part.name}.region.mask": part.name for part in project_view.parts}
    affected_parts = {parts_by_mask_key[issue.key] for issue in project_view.errors if issue.key in parts_by_mask_key}
    dependent_prefixes = tuple(f"elements.{name}.variants." for name in affected_parts)
    return [
        f"The mask of {humanize_name(parts_by_mask_key[issue.key])}: {issue.message.rstrip('.')}. Put the file back, "
        f"or open {humanize_name(parts_by_mask_key[issue.key])} under Parts and click where it is."
        if issue.key in parts_by_mask_key
        else format_validation_issue(issue, root_directory)
        for issue in project_view.errors
        if not (issue.key.startswith(dependent_prefixes) and "`region`" in issue.message)
    ]


def format_validation_issue(issue: ValidationIssue, root_directory: Path) -> str:
    """Return `issue` as a sentence, without `root_directory` in paths and without command-line option names."""
    file = "" if str(issue.file).startswith("--") else str(issue.file)
    text = f"{file} {issue.message}" if file and not issue.key else str(ValidationIssue(issue.message, file, issue.key))
    return format_sentence(text.replace(f"{root_directory}{os.sep}", ""))
