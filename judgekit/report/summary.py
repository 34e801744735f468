"""The summary of a run: its validity, warnings and main findings."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from judgekit.records.formatting import format_count, join_names
from judgekit.records.identifiers import slugify
from judgekit.records.judging import FINAL_ANSWERS
from judgekit.records.ledger_entries import PASSING_FINDINGS, Decision, Finding, LedgerDifference, StackFinding
from judgekit.records.results import LIKENESS_ONLY_WARNING, JudgeSummary, RunResult
from judgekit.records.search_results import Tolerance
from judgekit.records.trials import Trial
from judgekit.report.display_labels import format_sentence, get_judge_group, is_unsure
from judgekit.report.finding_terms import CARRIES_IDENTITY, FINDING_TERMS, get_finding_term
from judgekit.report.review import build_store_arguments

IDENTITY_FINDINGS = ("essential", CARRIES_IDENTITY, "detected", "implicated")


@dataclass(frozen=True)
class DecisionConflict:
    """A decision that contradicts the measured finding, which is permitted."""

    title: str
    decision: Decision


def is_likeness_check(result: RunResult) -> bool:
    """Return whether the run is a likeness check. An invalid run has too few qualified judges to be one."""
    return result.screen and result.status != "invalid"


def get_failed_stacks(result: RunResult) -> list[StackFinding]:
    """Return the stacks whose verdict is "different"."""
    return [stack for stack in result.stacks if stack.verdict == "different"]


def select_findings(result: RunResult, terms: Collection[str]) -> list[Finding]:
    """Return the tested findings whose key in FINDING_TERMS is in `terms`, in rank order."""
    return sort_by_rank(finding for finding in result.measured if finding.trials and get_finding_term(finding) in terms)


def sort_by_rank(findings: Iterable[Finding]) -> list[Finding]:
    """Return `findings` in rank order, followed by those without a rank."""
    return sorted(findings, key=lambda finding: (finding.rank is None, finding.rank or 0))


def get_run_term(result: RunResult, difference: LedgerDifference) -> str:
    """Return the display term of `difference.here`."""
    findings = (finding for finding in result.measured if finding.element == difference.subject)
    return difference.here if difference.is_stack else next(map(get_finding_term, findings), difference.here)


def get_ledger_term(difference: LedgerDifference) -> str:
    """Return the display term of `difference.ledger`."""
    return CARRIES_IDENTITY if difference.carries_identity else difference.ledger


def format_run_headline(result: RunResult) -> str:
    """Return the main result of the run in a few sentences."""
    if result.status == "invalid":
        return "This run measured nothing: fewer than two judges passed the controls."
    if result.core:
        return format_sentence(result.core.summary)
    if result.tolerances:
        suffix = "before the likeness check notices" if result.screen else "and still be recognized"
        element_names = join_names(dict.fromkeys(tolerance.element for tolerance in result.tolerances))
        return f"How far {element_names} can move {suffix}."
    if result.kind in ("check", "compare"):
        verdicts = [trial.verdict for trial in result.trials if trial.role == "variant"]
        subject_phrase = "The likeness check passed" if result.screen else "The panel recognized"
        return f"{subject_phrase} {verdicts.count('same')} of {format_count(len(verdicts), 'picture')}."

    # The headline is often quoted alone, so it omits any finding that the ledger contradicts.
    disputed = {(difference.subject, difference.is_stack) for difference in result.ledger_differs}

    def format_elements(term: str) -> str:
        elements = (finding.element for finding in select_findings(result, [term]))
        return join_names((element for element in elements if (element, False) not in disputed), 4)

    failed_stacks = [stack for stack in get_failed_stacks(result) if (stack.stack, True) not in disputed]
    failed_stack_template = "The stack {} was noticed." if result.screen else "The stack {} was seen as someone else."
    clauses = {
        "Changing {} broke recognition.": format_elements("essential"),
        "Identity is carried by {}.": format_elements(CARRIES_IDENTITY),
        "The likeness check noticed changes to {}.": format_elements("detected"),
        "An unwanted shift in {} is the likely cause of a failure.": format_elements("implicated"),
        failed_stack_template: join_names((stack.stack for stack in failed_stacks if not is_unsure(stack)), 3),
        "The stack {} failed, but that is in doubt.": join_names(
            (stack.stack for stack in failed_stacks if is_unsure(stack)), 3
        ),
        "It held through single changes to {}.": format_elements("droppable"),
        "The shifts tried in {} passed.": format_elements("tolerant"),
        "The judges split or were unsure on {}.": format_elements("boundary"),
        "Changes to {} went unnoticed.": format_elements("not-detected"),
        "For {}, go by the ledger and not by this run.": join_names(
            (difference.subject for difference in result.ledger_differs), 4
        ),
    }
    headline = " ".join(clause.format(names) for clause, names in clauses.items() if names)
    if result.status == "incomplete":
        return f"Not every judge has answered yet. {headline}".strip()
    return headline or "No single change was shown to break recognition."


def format_control_summary(result: RunResult) -> str:
    """Return how many judges passed the controls, and what that means for the run's status."""
    qualified = sum(judge.qualified for judge in result.judges)
    passed = f"{qualified} of {format_count(len(result.judges), 'judge')} passed the controls"
    if result.status == "invalid":
        return f"{passed}, and a run needs two. The votes are shown, and none is counted."
    if result.status == "incomplete":
        return f"{passed} so far. Findings may change when the missing answers arrive."
    return f"{passed}: they turned down a stranger and recognized the reference reframed."


def list_run_warnings(result: RunResult) -> list[tuple[str, str]]:
    """Return a (title, text) for each warning that affects every finding. Notices on single images are excluded."""
    warnings = []
    if is_likeness_check(result):
        title, colon, rest = LIKENESS_ONLY_WARNING.partition(":")
        warnings.append((title + colon, rest.strip()))
    entries: list[Finding | StackFinding | Tolerance] = [*result.measured, *result.stacks, *result.tolerances]
    if any(entry.stale for entry in entries):
        warnings.append(("Out of date.", "The art, the question, a region or a recipe has changed since this run."))
    if result.weak_control:
        warnings.append(("Weak control.", format_sentence(result.weak_control)))
    if previously_failed_judges := [judge.name for judge in result.judges if judge.failed_before and judge.qualified]:
        warnings.append(
            (
                f"{join_names(previously_failed_judges)} failed a control before,",
                "and had to pass extra ones to count here.",
            )
        )
    if is_character_named_in_question(result):
        warnings.append(("The question names the character,", "so the judges were not blind to who it is."))
    if attempts := result.invalid_attempts:
        warnings.append(
            (f"{format_count(len(attempts), 'earlier attempt')} came out invalid:", f"{join_names(attempts)}.")
        )
    return warnings


def is_character_named_in_question(result: RunResult) -> bool:
    """Return whether the question contains a distinctive word of the character's name."""
    question, name_words = slugify(result.question, " "), slugify(result.name, " ").split()
    distinctive_words = [word for word in name_words if len(word) > 2 and word not in ("the", "and")] or [
        " ".join(name_words)
    ]
    # Some scripts put no spaces between words.
    return any(word in (question.split() if word.isascii() else question) for word in distinctive_words)


_DISQUALIFICATION_REASONS = {
    "closing-control": "It passed the controls at the start and failed one at the end",
    "chance-agreement": "Its repeated replies agreed no better than chance",
    "model-changed": "The server answered some pictures as a model that answered no control",
}


def get_judge_hints(result: RunResult) -> dict[str, str]:
    """Return a hint by judge name, for each judge that is not counted or has missing answers."""
    return {judge.name: hint for judge in result.judges if (hint := _get_judge_hint(judge, result))}


def _get_judge_hint(judge: JudgeSummary, result: RunResult) -> str | None:
    if judge.stopped:
        return judge.stopped
    if judge.disqualification:
        return f"{_DISQUALIFICATION_REASONS[judge.disqualification]}, so its votes are not counted. Use another judge."
    if judge.abstained:
        return "Its replies to a control could not be read, so its votes are not counted. Use another judge."
    if not (judge.qualified or judge.waiting):
        return (
            f"Passed {judge.controls_passed} of {judge.controls_asked} controls, so its votes are not counted. "
            "Look at the controls; if they are fair, use another judge."
        )
    answered_trials = [
        trial
        for trial in result.trials
        if any(vote.judge == judge.name and vote.answer in FINAL_ANSWERS for vote in trial.votes)
    ]
    # Additional controls are sent to some judges only.
    expected_count = judge.controls_asked + sum(
        trial.role not in ("unrelated", "known-same") for trial in result.trials
    )
    missing_count = expected_count - len(answered_trials)
    if missing_count <= 0 or result.status != "incomplete":
        return None
    if judge.is_person:
        command = [
            "judgekit",
            "rate",
            result.run,
            "--as",
            judge.model.removeprefix("human/"),
            *build_store_arguments(result),
        ]
        return f"Has {format_count(missing_count, 'picture')} left to rate: {shlex.join(command)}"
    errors = (
        vote.reason
        for trial in result.trials
        for vote in trial.votes
        if vote.judge == judge.name and vote.answer == "error"
    )
    cause = next((f" {format_sentence(reason)}" for reason in errors if reason), "")
    return (
        f"Gave no answer on {format_count(missing_count, 'picture')}.{cause} Run again: votes already given are reused."
    )


def find_decision_conflicts(measured: Iterable[Finding], decisions: Iterable[Decision]) -> list[DecisionConflict]:
    """Return the `decisions` that contradict their element's finding in `measured`."""
    suffixes = {
        ("droppable", "keep"): "kept anyway",
        **{(term, "drop"): "yet dropped" for term in ("essential", CARRIES_IDENTITY, "implicated")},
    }
    titles = {(term, choice): f"{FINDING_TERMS[term].label}, {suffix}" for (term, choice), suffix in suffixes.items()}
    findings_by_element = {finding.element: get_finding_term(finding) for finding in measured}
    return [
        DecisionConflict(title, decision)
        for decision in decisions
        if (title := titles.get((findings_by_element.get(decision.element, ""), decision.decision)))
    ]


def group_judges(judges: Iterable[JudgeSummary]) -> dict[str, list[JudgeSummary]]:
    """Return `judges` by group label, sorted by label."""
    groups = defaultdict(list)
    for judge in judges:
        groups[get_judge_group(judge)].append(judge)
    return dict(sorted(groups.items()))


def list_shared_vendor_warnings(judges: Iterable[JudgeSummary]) -> list[str]:
    """Return a warning for each group of model judges that share a model or a vendor."""
    judges_by_vendor = defaultdict(list)
    for judge in judges:
        if not judge.is_person:
            judges_by_vendor[_infer_vendor(judge.model)].append(judge)
    return [
        f"{join_names(member.name for member in group)} share a "
        f"{'model' if len({member.model for member in group}) == 1 else 'maker'}. "
        "Each is asked on its own, but they may have the same blind spots."
        for group in judges_by_vendor.values()
        if len(group) > 1
    ]


def _infer_vendor(model: str) -> str:
    """Return the family name of `model`. Its prefix is ignored, since "openai/" can be any compatible server."""
    name = model.rpartition("/")[2].lower()
    return "gpt" if re.match(r"gpt|chatgpt|o\d", name) else re.split(r"[^a-z]", name)[0] or name


def get_supporting_verdict(finding: Finding) -> str:
    """Return the verdict of the trials that produced `finding`."""
    if finding.finding in PASSING_FINDINGS:
        return "same"
    return "boundary" if finding.finding == "boundary" else "different"


def select_representative_trial(finding: Finding, trials: dict[str, Trial]) -> Trial:
    """Return the trial that best illustrates `finding`. `trials` is keyed by trial id."""
    if finding.carries_identity and (strongest := finding.strongest_evidence):
        return trials[strongest.trial]
    verdict = get_supporting_verdict(finding)
    return max(
        (trials[trial_id] for trial_id in finding.trials),
        key=lambda trial: (trial.verdict == verdict, is_unsure(trial), trial.drift != "drifted"),
    )
