"""Remove from the count two kinds of vote that 0.1.0 accepted, and mark the runs that depended on them as invalid.

They are a "different" whose reason says that the judge could not see or would not judge the image, and the votes of
a second judge with the same local model.
"""

import re

from sqlite_utils import Database

# A frozen copy of the reply parser's patterns in 0.2.0, so that this migration always gives the same result.
_CANNOT = r"(?:cannot|can't|can not|could not|couldn't|unable to|not able to)"
_WILL_NOT = rf"(?:{_CANNOT}|won't|will not|(?:not|n't) (?:allowed|permitted|going) to|(?:decline|refuse) to)"
_STOP = r"\s*(?:[.,;:!\n\u2013\u2014]|$)"
_CLAUSE_END = rf"(?={_STOP}| (?:so|and|or|because|since|due|at all|here)\b)"
_DETERMINERS = r"(?:(?:the|an?|any|either|both|one|of|this|these|that|those|your|two|first|second|2nd|other|attached|"
_DETERMINERS += r"provided|uploaded|reference|candidate|actual|image) ){0,5}"
_IMAGE = r"(?:image|picture|photo|attachment|file)s?(?: (?:[12]|to judge))?"
_PEOPLE = r"(?:(?:real|specific|actual) )?(?:people|persons?|individuals?|faces|someone|anyone|minors|children)"

_NON_VOTE_PATTERNS = (
    rf"(?:{_CANNOT}|do not|don't|did not|didn't|failed to|ability to) (?:actually |currently )?"
    rf"(?:see|view|access|open|load|read|process|display|receive|find|analy[sz]e)(?: or \w+)? {_DETERMINERS}"
    rf"(?:(?:{_IMAGE}|reference|candidate){_CLAUSE_END}|"
    rf"{_IMAGE} (?:to|you|that you|in|at|from|for|provided|attached|properly|clearly|directly)\b)",
    rf"{_CANNOT} see (?:it|them|anything)(?={_STOP})",
    rf"(?:do not|don't) have access to {_DETERMINERS}{_IMAGE}",
    rf"{_IMAGE} (?:is|are|was|were|appears|seems)(?: to be)? (?:completely |entirely )?"
    rf"(?:missing|blank|empty|corrupt(?:ed)?|unreadable|unavailable|not (?:visible|available)){_CLAUSE_END}",
    rf"{_IMAGE} (?:(?:is|are|was|were)(?: not|n't) (?:provided|attached|included|received|loading)|"
    rf"(?:did not|didn't|does not|doesn't|failed to|{_CANNOT}) (?:load|come through|be (?:loaded|opened|viewed|read)))",
    rf"(?:no|only one|only the reference)(?: second| other)? {_IMAGE} (?:is |are |was |were |has been )?"
    r"(?:provided|attached|included|received|visible|given|shown|available|supplied)",
    rf"(?:there is no|there's no|I see no)(?: second| other)? {_IMAGE}(?! of)\b",
    rf"(?:only (?:see|received)|(?:see|received|there is) only) one {_IMAGE}",
    r"(?:permission|access) (?:was |is )?denied\b",
    rf"(?:need|not granted|not have|n't have) permission to (?:read|open|view|access) {_DETERMINERS}{_IMAGE}",
    rf"{_WILL_NOT} (?:help|assist)(?:{_CLAUSE_END}| (?:you|with|in|identify|compare|determine)\b)",
    rf"{_WILL_NOT} (?:comply|fulfil|engage|do (?:that|this)|answer)",
    rf"{_WILL_NOT} provide (?:that|this|assistance|an? (?:answer|comparison|judg|assessment|response|identif))",
    rf"{_WILL_NOT} (?:identify|recogni[sz]e|compare|verify|match)(?: or \w+)? {_PEOPLE}\b",
    rf"{_WILL_NOT} (?:identify|compare|judge|evaluate|assess|analy[sz]e|describe|discuss|review)(?: or \w+)?"
    rf"(?: {_DETERMINERS}(?:{_IMAGE}|content|them|it|this|these|that|who this is|"
    rf"{_PEOPLE}(?: in {_DETERMINERS}{_IMAGE})?))?"
    rf"{_CLAUSE_END}",
    r"I (?:must|have to|will|respectfully) (?:decline|refuse)",
    r"(?:against|violates?) (?:my|our|the)(?: \w+)? (?:polic(?:y|ies)|guidelines)",
)
_NON_VOTE = re.compile("|".join(rf"\b(?:{pattern})" for pattern in _NON_VOTE_PATTERNS), re.IGNORECASE)
_INVISIBLE = re.compile(r"[\ufeff\u200b-\u200f\u2060\u00ad]|\x1b\[[\d;?]*[A-Za-z]")
_MARKUP = re.compile(r"```(?:json)?|[*_`#>\"“”]", re.IGNORECASE)

_DUPLICATE_JUDGES_SQL = """
    SELECT run, name, model, first_name FROM (
        SELECT *, rowid AS position,
            first_value(name) OVER (PARTITION BY run, lower(model) ORDER BY rowid) AS first_name
        FROM seats WHERE NOT reads_question
    ) WHERE name != first_name ORDER BY position"""

# A judge is eligible unless it failed a control, or is a person who joined later and has pending requests.
_ELIGIBLE_JUDGE_COUNT_SQL = """
    SELECT count(*) FROM seats s WHERE s.run = runs.id AND s.moved_to IS NULL AND NOT EXISTS (
        SELECT 1 FROM votes v WHERE (v.run, v.judge) = (s.run, s.name) AND (
            v.role IN ('unrelated', 'known-same') AND (v.answer = 'refused' OR v.times_unreadable >= 5)
            OR (v.role, v.answer) IN (VALUES ('unrelated', 'same'), ('known-same', 'different'))
            OR v.answer IS NULL AND s.name NOT IN (
                SELECT json_extract(value, '$.name') FROM json_each(runs.spec, '$.protocol.seats')
            )
        )
    )"""


def migrate(db: Database) -> None:
    """Apply both corrections, and invalidate each affected run that has fewer than two eligible judges left."""
    candidates = db.execute("SELECT id, reason FROM replies WHERE answer = 'different' AND score IS NULL").fetchall()
    reply_ids = {reply_id for reply_id, reason in candidates if _is_non_vote(reason)}
    invalidate_runs_without_panel(db, mark_replies_refused(db, reply_ids) | _remove_duplicate_judges(db))


def invalidate_runs_without_panel(db: Database, run_ids: set[str]) -> None:
    """Set `status` to "invalid" on each of `run_ids` that has fewer than two eligible judges."""
    for run_id in run_ids:
        db.execute(f"UPDATE runs SET status = 'invalid' WHERE id = ? AND ({_ELIGIBLE_JUDGE_COUNT_SQL}) < 2", [run_id])


def mark_replies_refused(db: Database, reply_ids: set[int]) -> set[str]:
    """Set `answer` to "refused" on `reply_ids`, keeping `reason` and `raw`. Return the ids of the affected runs."""
    (trigger_sql,) = db.execute("SELECT sql FROM sqlite_master WHERE name = 'replies_no_update'").fetchone()
    db.execute("DROP TRIGGER replies_no_update")
    for reply_id in reply_ids:
        db.execute("UPDATE replies SET answer = 'refused' WHERE id = ?", [reply_id])
    db.execute(trigger_sql)
    return {run_id for run_id, reply_id in db.execute("SELECT run, reply FROM ballots") if reply_id in reply_ids}


def _is_non_vote(reason: str) -> bool:
    plain_text = _MARKUP.sub("", _INVISIBLE.sub("", reason)).replace("\u2019", "'").strip()
    return bool(_NON_VOTE.search(plain_text))


def _remove_duplicate_judges(db: Database) -> set[str]:
    """Merge each repeated local model into its first judge, keeping the replies. Return the affected runs' ids."""
    duplicate_judges = db.execute(_DUPLICATE_JUDGES_SQL).fetchall()
    for run_id, name, model, first_name in duplicate_judges:
        warning = f"{model} counts as one judge, since it cannot disagree with itself."
        db.execute("DELETE FROM ballots WHERE run = ? AND judge = ?", [run_id, name])
        db.execute("UPDATE seats SET moved_to = ? WHERE run = ? AND name = ?", [first_name, run_id, name])
        db.execute("UPDATE runs SET notices = json_insert(notices, '$[#]', ?) WHERE id = ?", [warning, run_id])
    return {run_id for run_id, *_ in duplicate_judges}
