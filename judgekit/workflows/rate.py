"""The `rate` command: people as blind judges, in a served page or through an exported file."""

import random
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.filesystem import get_natural_sort_key
from judgekit.records.formatting import join_names
from judgekit.records.judging import Reply, Seat
from judgekit.records.output_paths import write_page
from judgekit.records.progress import Progress
from judgekit.records.results import RunResult
from judgekit.records.trials import Trial
from judgekit.report.rating import Rating, RatingForm, read_rating_answers, render_rating_page
from judgekit.store import raters, runs, votes
from judgekit.store.database import Store
from judgekit.store.history.control_results import is_added_control
from judgekit.store.history.run_results import finalize_run
from judgekit.store.votes import JudgeRequest, RecordedResponse
from judgekit.workflows.rater_assignment import assign_rater_trials
from judgekit.workflows.report_refresh import publish_report_if_stale, refresh_reports

MIN_IMAGES_PER_CONTROL = 4  # a form is padded to this ratio, so that its controls do not stand out


class RaterSession:
    """One person's answers on one run. A person who is not in the protocol joins the run with their first answer.

    Raises InputError if `name` is blank or the run cannot be rated.
    """

    def __init__(self, store: Store, run_id: str | None, name: str) -> None:
        self._store, self.run = store, runs.get_run(store, run_id, include_searches=False)
        name = name.strip().removeprefix("human/")
        if not name:
            raise make_input_error("needs the person's name", "--as")
        human_judges = [judge for judge in runs.get_run_judges(store, self.run.id) if judge.is_person]
        self.rater_names = [judge.name.removeprefix("human/") for judge in human_judges]
        existing_judge = next(
            (
                judge
                for judge in human_judges
                if f"human/{name}".casefold() in map(str.casefold, (judge.name, judge.model))
            ),
            None,
        )
        self.judge_config = existing_judge.judge_config if existing_judge else Seat(f"human/{name}", f"human/{name}")
        self.is_new = existing_judge is None
        self._knew_character = existing_judge.knew_character if existing_judge else None
        if self.run.kind in ("sweep", "core"):
            raise make_input_error(
                "is a search whose pictures were chosen by other judges' answers; rate a run", self.run.id
            )
        if self.run.status == "invalid" and self.is_new:
            raise make_input_error(
                "is invalid, so answers would measure nothing; run it with other judges", self.run.id
            )
        if not self.run.all_proposed:
            raise make_input_error("was interrupted; finish it with the same command first", self.run.id)
        self._trials = {trial.id: trial for trial in runs.get_trials(store, self.run.id)}

    @property
    def is_sealed(self) -> bool:
        """Return whether the answers are final, because the rater failed a control and could have learned which one."""
        return raters.is_rater_sealed(self._store, self.run.id, self.judge_config.name)

    @property
    def sealed_message(self) -> str:
        """Return the explanation for a rater whose answers are sealed."""
        return (
            f"{self.judge_config.name} failed a control in {self.run.id} and the result is out, "
            f"so those answers stand. "
            f"A new run (change `seed` in the protocol) gives another try, with one more control."
        )

    def get_form(self) -> RatingForm:
        """Return the images that this person must rate, and their answers so far."""
        store, responses = self._store, self._get_responses()
        trial_ids = select_trials_to_rate(self._trials, responses) if responses else self._assign_trials()
        if any(
            is_added_control(self._trials[trial_id]) for trial_id in trial_ids
        ):  # its ID may sort last, which would reveal it
            random.Random(f"{self.run.id} {self.judge_config.name}").shuffle(trial_ids)
        return RatingForm(
            runs.create_invitation(store, self.run.id, self.judge_config.name),
            self.run.question,
            partial(store.read_image, self.run.reference.image),
            {trial_id: partial(store.read_image, self._trials[trial_id].picture.image) for trial_id in trial_ids},
            {
                trial_id: rating
                for trial_id, response in responses.items()
                if not response.is_reused and (rating := _to_rating(response))
            },
            self._knew_character,
            can_undo=not self.is_sealed,
        )

    def record_familiarity(self, knew_character: bool) -> None:
        """Record whether the rater knew the character beforehand."""
        self._knew_character = knew_character
        with self._store.transaction():
            self._join_run()
            self._update_judge(knew_character=knew_character)

    def record_answer(self, trial_id: str, rating: Rating | None) -> None:
        """Record `rating`, or withdraw the answer if it is None; a withdrawn reply stays stored but does not count.

        Raises InputError if it would change a sealed answer.
        """
        store = self._store
        run = self.run
        request = JudgeRequest(trial_id, self.judge_config.name)
        with store.transaction():
            if self.is_sealed and trial_id in self.get_form().answers:
                raise make_input_error(self.sealed_message)
            self._join_run()
            if rating is None:
                raters.withdraw_answer(store, run.id, request)
            else:
                image = self._trials[trial_id].picture.image
                key = votes.compute_vote_key(self.judge_config.model, run.question, run.reference.image, image, 0)
                votes.record_reply(store, run.id, request, key, Reply(rating.answer, sure=rating.sure))

    def merge_answers(self, other: RaterSession) -> None:
        """Move the answers of `other` to this rater. If both answered a trial, the later answer counts."""
        store, run = self._store, self.run
        with store.transaction():
            if self.is_sealed:
                raise make_input_error(self.sealed_message)
            self._join_run()
            responses = self._get_responses()
            other_responses = other._get_responses()
            other_answers = other.get_form().answers
            for trial_id, rating in other_answers.items():
                if trial_id in responses and responses[trial_id].timestamp < other_responses[trial_id].timestamp:
                    self.record_answer(trial_id, rating)
                raters.withdraw_answer(store, run.id, JudgeRequest(trial_id, other.judge_config.name))
            self._update_judge(
                knew_character=other._knew_character if self._knew_character is None else self._knew_character,
                sealed=other.is_sealed,
                results_shown_at=raters.get_results_shown_at(store, run.id, self.judge_config.name)
                or raters.get_results_shown_at(store, run.id, other.judge_config.name),
            )
            other._update_judge(knew_character=None, sealed=False, results_shown_at=None)
            if all(judge["name"] != other.judge_config.name for judge in run.spec["protocol"]["seats"]):
                raters.mark_rater_moved(store, run.id, other.judge_config.name, self.judge_config.name)

    def finish_rating(self) -> RunResult:
        """Publish the results, seal the answers if a control was failed, and return the result."""
        result = self.publish_results()
        if any(
            judge.name == self.judge_config.name and not (judge.qualified or judge.waiting) for judge in result.judges
        ):
            self._update_judge(sealed=True)
        return result

    def publish_results(self) -> RunResult:
        """Finalize the run with the answers so far, refresh the reports and return the result."""
        result = finalize_run(self._store, self.run.id)
        publish_report_if_stale(self._store, result)
        refresh_reports(self._store, self.run.character)
        if self.run.kind == "compare":
            from judgekit.workflows.comparison_results import refresh_study_report

            refresh_study_report(self._store, self.run.id)
        return result

    def _get_responses(self) -> dict[str, RecordedResponse]:
        responses = votes.get_recorded_responses(self._store, self.run.id)
        return {
            request.trial: response
            for request, response in responses.items()
            if request.judge == self.judge_config.name and not request.repeat
        }

    def _assign_trials(self) -> list[str]:
        assigned_trials = {
            trial.id: trial for trial in assign_rater_trials(self._store, self.run, self.judge_config.name)
        }
        self._trials |= assigned_trials
        return list(assigned_trials)

    def _join_run(self) -> None:
        if not self._get_responses():
            runs.add_run_judge(self._store, self.run.id, self.judge_config, self.judge_config.model)
            self._update_judge(moved_to=None)
            votes.add_requests(
                self._store,
                self.run.id,
                [JudgeRequest(trial_id, self.judge_config.name) for trial_id in self._assign_trials()],
            )

    def _update_judge(self, **values: object) -> None:
        runs.update_run_judge(self._store, self.run.id, self.judge_config.name, **values)


def select_trials_to_rate(trials: Mapping[str, Trial], responses: Mapping[str, RecordedResponse]) -> list[str]:
    """Return the trial IDs to show. Trials with a reused answer serve only as padding that hides the controls."""
    new_ids = {trial_id for trial_id, response in responses.items() if not response.is_reused}
    control_count = sum(not trials[trial_id].is_tested for trial_id in new_ids)
    padding_ids = sorted(trial_id for trial_id in responses if trial_id not in new_ids and trials[trial_id].is_tested)
    return sorted(
        [*new_ids, *padding_ids[: max(0, control_count * MIN_IMAGES_PER_CONTROL - len(new_ids))]],
        key=get_natural_sort_key,
    )


def _to_rating(response: RecordedResponse) -> Rating | None:
    return (
        Rating(response.answer, response.is_confident)
        if response.answer == "same" or response.answer == "different"
        else None
    )


def rate_in_browser(
    store: Store, run_id: str | None, name: str, on_ready: Callable[[str], None], port: int, progress: Progress
) -> RunResult:
    """Serve the rating page until the rater finishes, and return the run. `on_ready` receives the page's URL."""
    from judgekit.report.rating_app import serve_rating

    session = RaterSession(store, run_id, name)
    if session.is_new and session.rater_names:
        progress.note(
            f"{name} is a new judge on {session.run.id}."
            f"{format_suggestion(name, session.rater_names, list_choices=False)} "
            "A mistyped name is mended with --rename WRONG --as RIGHT."
        )
    try:
        if _has_editable_answers(session.get_form()):
            serve_rating(session, on_ready, port, RaterSession.publish_results)
        elif session.is_sealed:
            progress.note(session.sealed_message)
    finally:
        result = session.finish_rating()
    return result


def _has_editable_answers(form: RatingForm) -> bool:
    return len(form.candidates) > (0 if form.can_undo else len(form.answers))


def move_rater_answers(store: Store, run_id: str | None, old_name: str, new_name: str) -> RunResult:
    """Move the answers recorded under `old_name` to `new_name`, and return the updated run."""
    source_session = RaterSession(store, run_id, old_name)
    if source_session.is_new:
        raise make_input_error(
            f"{source_session.run.id} has no person called {old_name}."
            f"{format_suggestion(old_name, source_session.rater_names)}",
            "--rename",
        )
    target_session = RaterSession(store, source_session.run.id, new_name)
    if target_session.judge_config.name == source_session.judge_config.name:
        raise make_input_error(
            f"{old_name} and {new_name} are one name already; letter case does not matter", "--rename"
        )
    target_session.merge_answers(source_session)
    return target_session.finish_rating()


def export_rating_page(store: Store, run_id: str | None, name: str, path: Path) -> None:
    """Write a standalone rating page to `path`. Raises InputError if the rater has nothing to answer."""
    session = RaterSession(store, run_id, name)
    if not _has_editable_answers(form := session.get_form()):
        raise make_input_error(
            session.sealed_message if session.is_sealed else f"{name} has answered every pair of this run already"
        )
    write_page(path, render_rating_page(form, is_served=False))


def import_answers(store: Store, path: Path, run_id: str | None, name: str | None, progress: Progress) -> RunResult:
    """Record the answers in the file at `path`, withdraw those that it undoes, and return the updated run.

    Raises InputError if the file belongs to another store, or to a run or rater other than `run_id` and `name`.
    """
    imported = read_rating_answers(path)
    invitation = runs.find_invitation(store, imported.token)
    if invitation is None:
        raise make_input_error(
            f"answers no page that was exported from {store.directory}; name the right store with --runs", path
        )
    invited_run_id, judge_name = invitation[0], raters.resolve_rater_name(store, *invitation)
    if (run_id and runs.get_run(store, run_id).id != invited_run_id) or (
        name and RaterSession(store, invited_run_id, name).judge_config.name.casefold() != judge_name.casefold()
    ):
        raise make_input_error(f"holds the answers of {judge_name} on {invited_run_id}", path)
    session = RaterSession(store, invited_run_id, judge_name)
    form = session.get_form()
    for key, trial_ids in (("answers", imported.answers), ("undone", sorted(imported.undone_ids or ()))):
        if unknown_ids := [trial_id for trial_id in trial_ids if trial_id not in form.candidates]:
            raise make_input_error(f"{invited_run_id} has no picture {unknown_ids[0]}", path, key)
    changed_answers: dict[str, Rating | None] = {
        trial_id: rating for trial_id, rating in imported.answers.items() if form.answers.get(trial_id) != rating
    }
    changed_answers |= dict.fromkeys(filter(imported.is_undone, form.answers))
    if session.is_sealed and changed_answers.keys() & form.answers.keys():
        progress.note(session.sealed_message)
        changed_answers = {
            trial_id: rating for trial_id, rating in changed_answers.items() if trial_id not in form.answers
        }
    with store.transaction():
        if imported.knew_character is not None:
            session.record_familiarity(imported.knew_character)
        for trial_id, rating in changed_answers.items():
            session.record_answer(trial_id, rating)
    if corrected_ids := [
        trial_id for trial_id, rating in changed_answers.items() if rating and trial_id in form.answers
    ]:
        progress.note(
            f"{judge_name} had answered {join_names(corrected_ids)} differently before. This file's answers now count."
        )
    if undone_ids := [trial_id for trial_id, rating in changed_answers.items() if rating is None]:
        progress.note(f"This file undoes what {judge_name} had answered on {join_names(undone_ids)}.")
    return session.finish_rating()
