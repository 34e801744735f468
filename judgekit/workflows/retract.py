"""The `retract` command: exclude the votes on a faulty image, or behind a faulty tolerance, from the ledger."""

from dataclasses import dataclass, replace

from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.ledger_entries import Retraction
from judgekit.records.trials import Trial
from judgekit.store import evidence, runs
from judgekit.store.database import Store
from judgekit.store.history.character_history import CharacterHistory
from judgekit.store.history.character_identity import CurrentCharacter, resolve_current_character
from judgekit.store.history.tolerances import read_current_tolerances
from judgekit.workflows.decide import resolve_author, resolve_trial_reference
from judgekit.workflows.report_refresh import refresh_reports

_LEDGER_RUN_KINDS = ("run", "core", "sweep")


@dataclass(frozen=True)
class RetractionTarget:
    """What the user asked to retract.

    Attributes:
        variant: A variant's or a stack's name. Alone, it selects the image that counts in the ledger.
        trial: RUN/NUMBER, which selects that trial's image.
        tolerance: ELEMENT or ELEMENT.AXIS, which selects the images behind those current tolerances.
    """

    variant: str | None = None
    trial: str | None = None
    tolerance: str | None = None


def retract_votes(
    store: Store, character: str, target: RetractionTarget, reason: str, judge: str | None, author_name: str | None
) -> Retraction:
    """Retract the votes of `judge`, or of all judges, on `target`, refresh the reports and return the ledger entry.

    Raises InputError if `target` or `judge` is unknown, or the votes are retracted already.
    """
    if bool(target.tolerance) == bool(target.variant or target.trial):
        raise make_input_error("Give either a variant or --trial, or else --tolerance.")
    author = resolve_author(store, author_name, reason, "a retraction")
    current_character = resolve_current_character(store, character)
    character_id = current_character.stored_character.id
    with store.transaction():
        history = CharacterHistory(store, character_id)
        retraction, identities = _select_images(
            history, current_character, target, Retraction("", None, reason, author)
        )
        images = identities | {image for image, identity in history.canonical_images.items() if identity in identities}
        replies = [
            (image, name, reply_id)
            for image in images
            for name, reply_id in evidence.get_image_replies(store, character_id, image)
        ]
        if not replies:
            raise make_input_error(f"There are no votes on {retraction.variant} to retract.")
        if judge is not None:
            judge = _resolve_judge_name(judge, [name for _, name, _ in replies], retraction.variant)
        vote_keys_by_reply = {
            reply_id: (image, normalize_judge_name(name))
            for image, name, reply_id in replies
            if normalize_judge_name(name) == normalize_judge_name(judge or name)
            and reply_id not in history.retracted_reply_ids
        }
        if not (reply_ids := vote_keys_by_reply.keys()):
            raise make_input_error(f"Those votes on {retraction.variant} are retracted already.")
        # All replies of one judge on one image make one vote.
        retraction = replace(retraction, judge=judge, votes=len(set(vote_keys_by_reply.values())))
        recorded_retraction = evidence.append_retraction(store, character_id, retraction, reply_ids)
    refresh_reports(store, character_id)
    return recorded_retraction


def _select_images(
    history: CharacterHistory, current_character: CurrentCharacter, target: RetractionTarget, retraction: Retraction
) -> tuple[Retraction, set[str]]:
    """Return `retraction` with the names of `target`, and the identities of the images that `target` selects."""
    if target.tolerance:
        trials = _select_tolerance_trials(history, current_character, target.tolerance)
        retraction = replace(retraction, variant=f"{target.tolerance} (tolerance)", tolerance=target.tolerance)
    elif target.trial:
        run_id, trials = _select_trial_with_rebuilds(history, target.trial, target.variant)
        retraction = replace(retraction, variant=trials[0].variant, run=run_id, trial=trials[0].id)
    else:
        assert target.variant
        trials = _select_variant_trials(history, current_character, target.variant)
        retraction = replace(retraction, variant=target.variant)
    return retraction, {trial.picture.identity for trial in trials}


def _select_variant_trials(history: CharacterHistory, current_character: CurrentCharacter, variant: str) -> list[Trial]:
    ledger = history.measured_ledger
    trials_by_variant = ledger.get_trials_by_variant(
        ledger.get_latest_key(current_character.reference_digest), current_character.definitions
    )
    if variant not in trials_by_variant:
        element_variants = [name for name, trials in trials_by_variant.items() if trials[0].elements == [variant]]
        hint = format_suggestion("", element_variants) or format_suggestion(variant, trials_by_variant)
        name = current_character.stored_character.name
        raise make_input_error(f"The ledger of {name} has no variant or stack '{variant}'.{hint}")
    return trials_by_variant[variant]


def _select_trial_with_rebuilds(
    history: CharacterHistory, trial_reference: str, expected_variant: str | None
) -> tuple[str, list[Trial]]:
    """Return the run id of `trial_reference`, and its trial followed by the rebuilds of its image in any run."""
    run, trial_id = resolve_trial_reference(history.store, history.character_id, trial_reference)
    if run.kind not in _LEDGER_RUN_KINDS:
        raise make_input_error(f"{run.id} is a `{run.kind}`, whose votes are not in the ledger", "--trial")
    tested_trials = {trial.id: trial for trial in history.get_vote_counts(run).trials if trial.is_tested}
    if (selected := tested_trials.get(trial_id)) is None:
        hint = format_suggestion("", tested_trials)
        raise make_input_error(f"{run.id} has no variant or stack numbered '{trial_id}'.{hint}", "--trial")
    if expected_variant not in (None, selected.variant):
        raise make_input_error(f"{run.id}/{trial_id} is {selected.variant}, not {expected_variant}", "--trial")
    trials = [selected]
    for other_run in history.runs:
        run_trials = history.get_vote_counts(other_run).trials
        names = {trial.variant for trial in run_trials if trial.picture.identity == selected.picture.identity}
        trials += [trial for trial in run_trials if trial.locks in names]
    return run.id, trials


def _select_tolerance_trials(history: CharacterHistory, current_character: CurrentCharacter, name: str) -> list[Trial]:
    """Return the trials behind the current tolerances called `name`, except images that a finding also rests on."""
    tolerances = read_current_tolerances(history, current_character)
    matches = [row for row in tolerances if name in (row.element, f"{row.element}.{row.axis}")]
    if not matches:
        names = dict.fromkeys(label for row in tolerances for label in (row.element, f"{row.element}.{row.axis}"))
        raise make_input_error(f"The ledger has no tolerance '{name}'.{format_suggestion(name, names)}", "--tolerance")
    trial_keys = {(row.run, trial_id) for row in matches for _, trial_id in row.filmstrip}
    trials = [
        trial
        for run_id in {row.run for row in matches}
        for trial in history.get_vote_counts(runs.get_run(history.store, run_id)).trials
        if trial.is_tested and (run_id, trial.id) in trial_keys
    ]
    return [trial for trial in trials if trial.picture.image not in history.canonical_images] or trials


def _resolve_judge_name(name: str, judges: list[str], variant: str) -> str:
    """Return the item of `judges` that matches `name`, whose `human/` prefix is optional."""
    for candidate in (name.strip(), f"human/{name.strip()}"):
        if match := next(
            (judge for judge in judges if normalize_judge_name(judge) == normalize_judge_name(candidate)), None
        ):
            return match
    raise make_input_error(f"'{name}' gave no vote on {variant}.{format_suggestion(name, judges)}", "--judge")
