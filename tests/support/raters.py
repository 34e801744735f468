"""A simulated human rater for a run in the working directory's store."""

from pathlib import Path

from judgekit.report.rating import Rating
from judgekit.store.database import Store
from judgekit.store.runs import get_trials
from judgekit.workflows.rate import RaterSession


def rate_run(name, run_id=None, inverted_variants=()):
    """Answer "same" except on unrelated controls, invert the answers on `inverted_variants`, and return the judge."""
    with Store(Path("runs")) as store:
        session = RaterSession(store, run_id, name)
        candidates = session.get_form().candidates
        for trial in (trial for trial in get_trials(store, session.run.id) if trial.id in candidates):
            is_same = (trial.role != "unrelated") != (trial.variant in inverted_variants)
            session.record_answer(trial.id, Rating("same" if is_same else "different"))
        return session.finish_rating().judges[-1]
