"""Functions that read stored runs, and read and append to the two ledgers."""

from typing import TYPE_CHECKING, Literal

from judgekit.api.experiments import AnyPath
from judgekit.records.ledger_entries import Decision, Ledger, Retraction
from judgekit.records.results import RunResult, RunSummary
from judgekit.store.location import DATABASE_FILENAME, resolve_store_directory

if TYPE_CHECKING:
    from judgekit.store.database import Store


def list_runs(*, runs: AnyPath | None = None) -> list[RunSummary]:
    """Return a summary of each stored run, oldest first."""
    from judgekit.store.history.run_results import read_run_summaries

    store_directory = resolve_store_directory(runs)
    if not (store_directory / DATABASE_FILENAME).exists():
        return []
    with open_store(store_directory) as store:
        return read_run_summaries(store)


def show(run: str | None = None, *, runs: AnyPath | None = None) -> RunResult:
    """Return the stored result of `run`, or of the latest run. Its source files are not needed."""
    from judgekit.store.history.run_results import read_run_result

    with open_store(runs) as store:
        return read_run_result(store, run)


def ledger(character: AnyPath, *, runs: AnyPath | None = None) -> Ledger:
    """Return the measured and decisions ledgers of `character`, which is a name, an id or a character file."""
    from judgekit.store.history.character_identity import is_character_file
    from judgekit.store.history.ledger_reader import read_ledger

    with open_store(runs, create=is_character_file(str(character))) as store:
        return read_ledger(store, str(character))


def decide(
    character: AnyPath,
    element: str,
    decision: Literal["keep", "drop"],
    *,
    why: str,
    who: str | None = None,
    trial: str | None = None,
    runs: AnyPath | None = None,
) -> Decision:
    """Append a decision on `element` to the decisions ledger. No verdict or finding changes.

    `trial` is the image that the decision rests on, such as "wren-0001/0003". `who` defaults to the login name.
    """
    from judgekit.store.history.character_identity import is_character_file
    from judgekit.workflows.decide import record_decision

    with open_store(runs, create=is_character_file(str(character))) as store:
        return record_decision(store, str(character), element, decision, why, who, trial)


def retract(
    character: AnyPath,
    variant: str | None = None,
    *,
    why: str,
    judge: str | None = None,
    who: str | None = None,
    trial: str | None = None,
    tolerance: str | None = None,
    runs: AnyPath | None = None,
) -> Retraction:
    """Exclude the votes on one image from the ledger; with `judge`, only that judge's.

    `variant` names a variant or a stack, and selects its current image. `trial`, such as "wren-0001/0003", selects the
    image that was shown there. `tolerance`, such as "hair_color" or "hair_color.hue", retracts a sweep's tolerances.
    """
    from judgekit.workflows.retract import RetractionTarget, retract_votes

    with open_store(runs) as store:
        return retract_votes(store, str(character), RetractionTarget(variant, trial, tolerance), why, judge, who)


def open_store(runs: AnyPath | None, *, create: bool = False) -> Store:
    """Open the store in `runs`, or the nearest if None. Raises InputError if there is none, unless `create` is true."""
    from judgekit.store.database import Store

    return Store(resolve_store_directory(runs), create=create)
