"""The blind rating page, and the answers file that its offline copy saves."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from judgekit.records.errors import ErrorCollector, make_input_error
from judgekit.records.filesystem import read_text
from judgekit.records.judging import VOTE_ANSWERS
from judgekit.report.rendering import render_page, to_data_url


@dataclass(frozen=True)
class Rating:
    """A rater's answer for one candidate image."""

    answer: Literal["same", "different"]
    sure: bool = True


@dataclass(frozen=True)
class RatingForm:
    """The question, image loaders and current answers of one rater."""

    token: str  # opaque; it matches an answers file to its run and rater
    question: str
    reference: Callable[[], bytes]
    candidates: dict[str, Callable[[], bytes]]  # by neutral id, in display order
    answers: dict[str, Rating]
    knew_character: bool | None
    can_undo: bool = True

    def serialize_progress(self) -> dict[str, object]:
        """Return the answers so far, in the format of `state` in rating.js."""
        return {
            "knew_character": self.knew_character,
            "answers": {trial_id: vars(rating) for trial_id, rating in self.answers.items()},
        }


@dataclass(frozen=True)
class RatingAnswers:
    """The content of an answers file, with ratings by neutral trial id."""

    token: str
    knew_character: bool | None
    answers: dict[str, Rating]
    undone_ids: frozenset[str] | None = None  # None if the file has no `undone` list

    def is_undone(self, trial_id: str) -> bool:
        """Return whether the file withdraws `trial_id`. Without `undone_ids`, it withdraws each trial that it omits."""
        return trial_id not in self.answers if self.undone_ids is None else trial_id in self.undone_ids


def render_rating_page(form: RatingForm, *, is_served: bool) -> bytes:
    """Return the rating page. The candidate images are embedded unless `is_served` is true."""
    return render_page(
        "rating.html.j2",
        question=form.question,
        reference=to_data_url(form.reference()),
        form={
            "served": is_served,
            "token": form.token,
            "canUndo": form.can_undo,
            "progress": form.serialize_progress(),
            "pairs": [
                [trial_id, trial_id if is_served else to_data_url(load_image())]
                for trial_id, load_image in form.candidates.items()
            ],
        },
    )


def read_rating_answers(path: Path) -> RatingAnswers:
    """Parse the answers file at `path`. Raise `InputError` with every problem in it."""
    document, cause = None, ""
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        cause = f" ({error})"
    if not isinstance(document, dict):
        raise make_input_error(f'is not an answers file{cause}; the rating page makes one with "Save my answers"', path)
    token, knew_character, answers = (document.get(key) for key in ("token", "knew_character", "answers"))
    unsure, undone = document.get("unsure", []), document.get("undone")
    errors = ErrorCollector()
    if not (isinstance(token, str) and token and token.isprintable()):
        errors.add("is missing or damaged; save the file from the rating page again", path, "token")
    if not isinstance(knew_character, bool | None):
        errors.add("must be true, false or null", path, "knew_character")
    if not isinstance(answers, dict):
        errors.add('must give "same" or "different" for each picture\'s number', path, "answers")
    else:
        answers = {trial_id: str(answer).strip().lower() for trial_id, answer in answers.items()}
        for trial_id in (trial_id for trial_id, answer in answers.items() if answer not in VOTE_ANSWERS):
            errors.add('must be "same" or "different"', path, f"answers.{trial_id}")
        if not (
            isinstance(unsure, list) and all(isinstance(trial_id, str) and trial_id in answers for trial_id in unsure)
        ):
            errors.add("must list the numbers of answered pictures, each in quotes", path, "unsure")
        if undone is not None and not (
            isinstance(undone, list)
            and all(isinstance(trial_id, str) and trial_id not in answers for trial_id in undone)
        ):
            errors.add("must list the numbers of unanswered pictures, each in quotes", path, "undone")
    errors.raise_if_any()
    assert isinstance(answers, dict)
    unsure_ids = set(unsure)
    ratings = {trial_id: Rating(answer, trial_id not in unsure_ids) for trial_id, answer in answers.items()}
    return RatingAnswers(document["token"], knew_character, ratings, None if undone is None else frozenset(undone))
