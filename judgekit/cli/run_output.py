"""Terminal output of runs, plans and ledgers."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

import click

from judgekit.cli.options import EXIT_CODES, print_result
from judgekit.cli.search_output import print_search_results
from judgekit.cli.terminal import print_heading, print_message, print_paragraph, print_table
from judgekit.records.formatting import format_count, format_usd, join_names
from judgekit.records.ledger_entries import Decision, Finding, Ledger, LedgerDifference, LedgerRevision, StackFinding
from judgekit.records.plans import Plan, ScaffoldResult
from judgekit.records.results import LIKENESS_ONLY_WARNING, JudgeSummary, RunResult
from judgekit.records.search_results import Tolerance
from judgekit.report import display_labels, summary
from judgekit.report.finding_terms import get_finding_term
from judgekit.report.ranking import Ranking, build_ranking
from judgekit.report.review import build_review_cases

MAX_LISTED_ITEMS = 10
_BAR_WIDTH_COLUMNS = 20


def print_run_and_exit(result: RunResult) -> None:
    """Print `result`, then exit with the code for its status."""
    print_result(result, print_run)
    click.get_current_context().exit(EXIT_CODES[result.status])


def print_run(result: RunResult) -> None:
    """Print a run's ranking, judges, findings, boundary cases, decisions, warnings and cost."""
    print_message(f"{result.run}: {result.status}. {summary.format_control_summary(result)}", bold=True)
    _print_ranking(build_ranking(result.measured), is_provisional=result.status == "incomplete")
    print_heading("Judges")
    print_table([[judge.name, _format_qualification(judge), format_usd(judge.cost_usd)] for judge in result.judges])
    for name, hint in summary.get_judge_hints(result).items():
        print_message(f"  {name}: {hint}")
    print_search_results(result)
    if result.status != "invalid" and (result.measured or result.tolerances):
        print_heading("Measured" if result.status == "valid" else "Measured so far (not yet in the ledger)")
        _print_measured([*summary.sort_by_rank(result.measured), *result.stacks, *result.tolerances])
    if result.ledger_differs:
        print_heading("The ledger adds up all runs, and differs from this one")
        print_table([_format_difference(result, difference) for difference in result.ledger_differs])
    if review_cases := [case for case in build_review_cases(result) if case.concerns and not case.is_control]:
        print_heading(f"Needs review: {len(review_cases)}")
        print_table(
            [
                [
                    case.trial.id,
                    case.trial.variant,
                    f"{'. '.join(case.concerns)} ({display_labels.format_votes(case.trial.votes)})",
                ]
                for case in review_cases[:MAX_LISTED_ITEMS]
            ]
        )
    if result.status == "valid":
        _print_next_steps(
            [
                finding
                for finding in result.measured
                if all(finding.element != difference.subject for difference in result.ledger_differs)
            ]
        )
    _print_decisions(result.decisions)
    for notice in result.notices[:MAX_LISTED_ITEMS]:
        print_paragraph(notice)
    if len(result.notices) > MAX_LISTED_ITEMS:
        print_paragraph(f"The report has {format_count(len(result.notices) - MAX_LISTED_ITEMS, 'more notice')}.")
    for warning in summary.list_run_warnings(result):
        print_paragraph(" ".join(warning))
    print_message()
    reused_count = sum(judge.reused_votes for judge in result.judges)
    print_message(
        f"Cost: {format_usd(result.cost_usd)}"
        + f", with {format_count(reused_count, 'vote')} reused" * bool(reused_count)
    )
    print_message(f"Report: {result.report}")


def print_plan(plan: Plan) -> None:
    """Print a plan's trials, calls per judge and estimated cost."""
    print_message(f"{plan.name}: {format_count(len(plan.trials), 'trial')}. {plan.question}", bold=True)
    print_heading("Trials")
    print_table(
        [
            [trial.variant, trial.role, trial.made, "; ".join(filter(None, [trial.description, *trial.drift_notes]))]
            for trial in plan.trials
        ]
    )
    if to_supply := [trial for trial in plan.trials if trial.made == "to-supply"]:
        print_heading("Pictures to supply: make each with its prompt and add it as `image`, or add a [generator]")
        print_table([[trial.variant, trial.prompt or ""] for trial in to_supply])
    print_heading("Judges")
    print_table(
        [
            [
                judge.name,
                f"{judge.calls} to " * (judge.max_calls > judge.calls) + format_count(judge.max_calls, "call"),
                f"{judge.reused} reused",
                format_usd(judge.estimate_usd),
            ]
            for judge in plan.judges
        ]
    )
    for notice in plan.notices:
        print_paragraph(notice)
    print_message()
    generation = f", of which generating {format_usd(plan.generation_usd)}" * (plan.generation_usd != 0)
    budget = "" if plan.budget_usd is None else f"; budget {format_usd(plan.budget_usd)}"
    print_message(f"Estimated cost: {format_usd(plan.estimate_usd)}{generation}{budget}")
    if plan.max_usd and plan.max_usd != plan.estimate_usd:
        print_message(f"At most {format_usd(plan.max_usd)}, if every vote is hard to confirm.")
    for sheet in plan.sheets:
        print_message(f"Contact sheet: {sheet}")


def print_scaffold(scaffold: ScaffoldResult) -> None:
    """Print the files that `init` wrote, and the commands to run next."""
    print_message(f"Wrote {scaffold.protocol} and {scaffold.character}.")
    reason = "no provider's key is set" if scaffold.screen else "from the keys that are set"
    print_message(f"The judges are {' and '.join(scaffold.judges)} ({reason}).")
    likeness = f"They make a likeness check:{LIKENESS_ONLY_WARNING.partition(':')[2]}"
    for text in filter(None, [likeness * scaffold.screen, *scaffold.notices]):
        print_paragraph(text)
    print_message()
    print_message(f"Look first: judgekit plan {shlex.quote(scaffold.protocol)} --sheet")
    print_message(f"Then run:   judgekit run {shlex.quote(scaffold.protocol)}")


def print_ledger(ledger: Ledger, *, history: bool) -> None:
    """Print both ledgers; with `history`, also every revision and earlier decision."""
    print_message(f"Ledgers of {ledger.character}", bold=True)
    _print_ranking(build_ranking(ledger.measured))
    print_heading("Measured")
    _print_measured([*summary.sort_by_rank(ledger.measured), *ledger.stacks, *ledger.tolerances], dated=True)
    if history:
        print_heading("How it came to be")
        print_table([_format_revision(revision) for revision in ledger.revisions], empty_text="nothing yet")
    else:
        _print_next_steps(ledger.measured)
    if ledger.retractions:
        print_heading("Retracted")
        print_table(
            [
                [
                    retraction.variant,
                    f"{retraction.judge}'s vote" if retraction.judge else "every vote",
                    f"{retraction.why} ({retraction.who}, {retraction.at[:10]})",
                ]
                for retraction in ledger.retractions
            ]
        )
    _print_decisions(ledger.decision_history if history else ledger.decisions)
    print_paragraph("A pass is a floor, not permission to drop.")


def _print_ranking(ranking: Ranking, *, is_provisional: bool = False) -> None:
    """Print a bar chart of `ranking` in ASCII, which every console encoding has; nothing if it has no rows."""
    if not ranking.rows:
        return
    print_heading(ranking.title + " (so far)" * is_provisional)
    print_table(
        [
            [
                f"{row.rank:>{len(str(ranking.rows[-1].rank))}}.",
                row.finding.element,
                "#" * round(_BAR_WIDTH_COLUMNS * row.impact / ranking.axis_max) or ".",
                f"{row.impact:3.0f} ({row.interval_text})",
                display_labels.format_label(get_finding_term(row.finding)),
                display_labels.describe_change(row.evidence),
            ]
            for row in ranking.rows
        ]
    )
    print_paragraph(f"{ranking.explanation} 95% intervals are in parentheses. {ranking.open_order_note}".strip())


def _print_measured(entries: Sequence[Finding | StackFinding | Tolerance], *, dated: bool = False) -> None:
    def format_row(entry: Finding | StackFinding | Tolerance) -> list[str]:
        caveats = [f"{entry.run}, {entry.at[:10]}"] * (dated and bool(entry.run)) + display_labels.list_caveats(entry)
        suffix = f" ({'; '.join(caveats)})" * bool(caveats)
        if isinstance(entry, Tolerance):
            return [entry.element, entry.axis, entry.summary + suffix]
        description = display_labels.describe_finding(entry) + suffix
        if isinstance(entry, Finding):
            return [entry.element, display_labels.format_finding_label(entry), description]
        verdict = display_labels.format_verdict(entry) + " (boundary)" * (entry.verdict == "boundary")
        return ["stack", verdict, f"{entry.stack} ({', '.join(entry.elements)}): {description}"]

    print_table([format_row(entry) for entry in entries], empty_text="nothing yet")


def _print_next_steps(findings: Sequence[Finding]) -> None:
    """Print what would resolve each finding that is still inconclusive."""
    steps = defaultdict(list)
    for finding in findings:
        if display_labels.classify_element(finding) == "unknown" and not finding.retired:
            steps[display_labels.get_next_step(finding)].append(finding.element)
    if steps:
        print_heading("What to do next")
        print_table([[f"{join_names(elements)}: {step}"] for step, elements in steps.items()])


def _format_difference(result: RunResult, difference: LedgerDifference) -> list[str]:
    run_label = display_labels.format_label_with_name(summary.get_run_term(result, difference))
    ledger_label = display_labels.format_label_with_name(summary.get_ledger_term(difference))
    return [difference.subject, f"{run_label} here; in the ledger, {ledger_label}. {difference.why}"]


def _format_revision(revision: LedgerRevision) -> list[str]:
    change = " -> ".join(
        display_labels.format_label_with_name(term) for term in (revision.before, revision.after) if term
    )
    subject = f"stack {revision.subject}" if revision.is_stack else revision.subject
    return [revision.at[:10], revision.run or "retraction", subject, change, revision.why]


def _print_decisions(decisions: Sequence[Decision]) -> None:
    print_heading("Decisions")
    print_table(
        [
            [decision.element, decision.decision, f"{decision.why} ({display_labels.format_attribution(decision)})"]
            for decision in decisions
        ]
    )


def _format_qualification(judge: JudgeSummary) -> str:
    if judge.qualified:
        return "qualified"
    if judge.waiting:
        return "has yet to answer the controls"
    return "could not be read on a control" if judge.abstained else "failed a control"
