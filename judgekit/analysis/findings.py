"""Derivation of one finding for each element and each stack from the trials' verdicts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from judgekit.analysis.impact import find_strongest_trial, rank_findings
from judgekit.analysis.verdicts import is_unsure_verdict
from judgekit.records.drift_results import DriftStatus
from judgekit.records.ledger_entries import Evidence, Finding, FindingName, StackFinding
from judgekit.records.trials import Trial


def compute_findings(
    elements: Iterable[str],
    trials: Sequence[Trial],
    readers: Collection[str],
    unrendered_elements: Collection[str] = (),
) -> list[Finding]:
    """Return a finding for each of `elements`.

    `readers` are the judges that read the question. `unrendered_elements` have a variant with no image.
    """
    single_variants: dict[str, list[Trial]] = defaultdict(list)
    supporting_trials: dict[str, dict[str, Trial]] = defaultdict(dict)
    implicated: set[str] = set()
    for original, effective in pair_with_rebuilds(trials):
        pair = {original.variant: original, effective.variant: effective}
        if original.role == "variant":
            single_variants[original.elements[0]].append(effective)
            supporting_trials[original.elements[0]] |= pair
        is_restored = original.verdict == "different" or (_has_failed_or_doubt(original) and not effective.unsure)
        if is_restored and effective.verdict == "same":
            implicated.update(effective.locked_colors)
            for color in effective.locked_colors:
                supporting_trials[color] |= pair

    def build_finding(element: str) -> Finding:
        name = _classify_element(
            single_variants[element], element in implicated, element in unrendered_elements, readers
        )
        evidence = [_build_evidence(trial, readers) for trial in supporting_trials[element].values()]
        strongest = find_strongest_trial(single_variants[element])
        return Finding(
            element,
            name,
            changes=[trial.variant for trial in single_variants[element]],
            trials=sorted(item.trial for item in evidence),
            drift=get_worst_drift(trial.drift for trial in single_variants[element]),
            screen=_is_likeness_only(name, evidence, readers),
            evidence=evidence,
            impact=strongest.impact if strongest else None,
            impact_interval=strongest.impact_interval if strongest else None,
        )

    return rank_findings([build_finding(element) for element in elements])


def compute_stack_findings(trials: Sequence[Trial], readers: Collection[str]) -> list[StackFinding]:
    """Return a finding for each stack in `trials`. `readers` are the judges that read the question."""

    def build_finding(original: Trial, effective: Trial) -> StackFinding:
        evidence = [
            _build_evidence(trial, readers)
            for trial in ([original] if effective is original else [original, effective])
        ]
        return StackFinding(
            original.variant,
            original.elements,
            effective.verdict,
            sorted(item.trial for item in evidence),
            effective.drift,
            screen=_is_likeness_only(effective.verdict, evidence[-1:], readers),
            unsure=effective.unsure,
            evidence=evidence,
            impact=effective.impact,
            impact_interval=effective.impact_interval,
        )

    return [
        build_finding(original, effective)
        for original, effective in pair_with_rebuilds(trials)
        if original.role == "stack"
    ]


def pair_with_rebuilds(trials: Sequence[Trial]) -> list[tuple[Trial, Trial]]:
    """Pair each variant and stack with the trial that counts for it: its color-locked rebuild, or itself."""
    rebuilds = {trial.locks: trial for trial in trials if trial.locks}
    originals = (trial for trial in trials if trial.is_tested and not trial.locks)
    return [(trial, rebuilds.get(trial.variant, trial)) for trial in sorted(originals, key=lambda t: t.variant)]


def get_weak_control_reason(trials: Sequence[Trial], *, is_control_from_pool: bool) -> str | None:
    """Return why the controls of a run are weak, or None if they are not."""
    lookalikes = (vote for trial in trials if trial.role == "lookalike" for vote in trial.votes)
    if accepting_judges := sorted({vote.judge for vote in lookalikes if vote.counted and vote.answer == "same"}):
        return f"{' and '.join(accepting_judges)} accepted a lookalike as this character."
    if is_control_from_pool:
        return (
            "The only control came from the bundled pool, which a judge can reject on style alone. "
            "List other characters in the same style as controls in the character file."
        )
    return None


def get_worst_drift(statuses: Iterable[DriftStatus]) -> DriftStatus:
    """Return "drifted" if any status is, "clean" if there are some and all are, and "not-checked" otherwise."""
    drifts = set(statuses)
    return "drifted" if "drifted" in drifts else "clean" if drifts == {"clean"} else "not-checked"


def _classify_element(
    single_variants: list[Trial], is_implicated: bool, is_unrendered: bool, readers: Collection[str]
) -> FindingName:
    not_passed = [trial for trial in single_variants if _has_failed_or_doubt(trial)]
    without_drift = [trial for trial in not_passed if trial.drift != "drifted"]
    failed = [trial for trial in without_drift if trial.verdict == "different"]
    if any(_is_firm_panel_failure(trial, readers) for trial in failed):
        return "essential"
    if not all(_has_panel_votes(trial, readers) for trial in failed):
        return "detected"
    if without_drift:
        return "boundary"
    if is_implicated:
        return "implicated"
    if not_passed:
        return "confounded"
    if is_unrendered or {trial.verdict for trial in single_variants} != {"same"}:
        return "untested"
    if not all(_has_panel_votes(trial, readers) for trial in single_variants):
        return "not-detected"
    return "tolerant" if all(trial.change == "color" for trial in single_variants) else "droppable"


def _has_failed_or_doubt(trial: Trial) -> bool:
    return trial.unsure or trial.verdict in ("different", "boundary")


def _is_firm_panel_failure(trial: Trial, readers: Collection[str]) -> bool:
    reader_votes = [vote for vote in trial.votes if vote.judge in readers]
    return _has_panel_votes(trial, readers) and not is_unsure_verdict(trial.verdict, reader_votes)


def _has_panel_votes(trial: Trial, readers: Collection[str]) -> bool:
    return sum(vote.is_counted_vote and vote.judge in readers for vote in trial.votes) >= 2


def _is_likeness_only(outcome: str, evidence: Sequence[Evidence], readers: Collection[str]) -> bool:
    if outcome in ("untested", "incomplete", "undecided"):  # too few votes to classify by
        return len(readers) < 2
    return outcome in ("detected", "not-detected") or all(item.screen for item in evidence)


def _build_evidence(trial: Trial, readers: Collection[str]) -> Evidence:
    return Evidence(
        trial.variant,
        "",
        trial.id,
        trial.picture,
        trial.verdict,
        [vote for vote in trial.votes if vote.is_counted_vote],
        trial.change,
        trial.description,
        trial.drift,
        trial.locks,
        trial.unsure,
        screen=not _has_panel_votes(trial, readers),
        impact=trial.impact,
        impact_interval=trial.impact_interval,
    )
