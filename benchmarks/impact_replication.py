"""Measure how well one recorded judge's impact intervals and orders replicate in another judge's replies.

Usage: python -m benchmarks.impact_replication PATH/TO/votes.tsv
"""

import csv
import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, permutations
from math import sqrt
from pathlib import Path
from statistics import fmean
from typing import cast

from judgekit.analysis.impact import attach_impact, is_order_open, resolve_percent_yes, scale_votes
from judgekit.records.judging import Answer
from judgekit.records.ledger_entries import Finding
from judgekit.records.trials import ImageRef, Trial, TrialRole, Vote

type Rows = Sequence[Mapping[str, str]]

FITTED_CHARACTERS = ("lucy", "orin", "saffron", "toon_a", "toon_c")
HELD_OUT_CHARACTERS = ("mayor", "pepper", "shichimi", "toon_b", "wren")


def read_rows(path: Path) -> Rows:
    """Return the recorded replies in the TSV file at `path`."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def compute_impacts(rows: Rows, character: str, judges: Collection[str], *, is_coarse: bool = False) -> list[Finding]:
    """Return a finding with the impact of each variant and stack, by name. `is_coarse` ignores `percent_yes`."""
    trials: dict[str, Trial] = {}
    for row in rows:
        if row["character"] == character and row["judge"] in judges:
            name, is_sure = row["candidate"], row["certainty"] == "sure"
            answer: Answer = "same" if row["answer"] == "yes" else "different"
            percent_yes = resolve_percent_yes(answer, is_sure, None if is_coarse else float(row["percent_yes"]))
            trial = trials.setdefault(
                name, Trial(name, cast(TrialRole, row["role"]), name, ImageRef(name, (0, 0, 1, 1)))
            )
            trial.votes.append(Vote(row["judge"], answer, sure=is_sure, percent_yes=percent_yes, coarse=is_coarse))
    return [
        Finding(trial.variant, "boundary", [], [], "clean", impact=trial.impact, impact_interval=trial.impact_interval)
        for trial in map(attach_impact, scale_votes([trials[name] for name in sorted(trials)]))
        if trial.is_tested
    ]


def fit_mid_scale_noise(rows: Rows) -> float:
    """Return the mid-scale standard deviation that matches the pairs of replies on FITTED_CHARACTERS, in points."""
    percents: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        if row["character"] in FITTED_CHARACTERS and row["percent_yes"]:
            percents.setdefault((row["character"], row["candidate"]), []).append(float(row["percent_yes"]))
    variance = sum((first - second) ** 2 / 2 for first, second in percents.values())
    return sqrt(variance / sum((4 * fmean(pair) * (100 - fmean(pair)) / 100**2) ** 2 for pair in percents.values()))


def count_replications(rows: Rows, characters: Collection[str], *, is_coarse: bool = False) -> Counter[str]:
    """Compare each judge's own intervals and stated orders with the other judge's impacts, in both directions."""
    counts = Counter[str]()
    for character in characters:
        for judge, other_judge in permutations("CD"):
            findings = compute_impacts(rows, character, judge, is_coarse=is_coarse)
            replicates = {f.element: f.impact or 0.0 for f in compute_impacts(rows, character, other_judge)}
            for finding in findings:
                assert finding.impact is not None and finding.impact_interval
                low, high = (bound - finding.impact for bound in finding.impact_interval)
                difference = replicates[finding.element] - finding.impact
                counts["intervals"] += 1
                counts["covered"] += low <= difference <= high
                # The replicate has the same noise, so a calibrated interval must be scaled by sqrt(2) to contain it.
                counts["covered_with_replicate_noise"] += low <= difference / sqrt(2) <= high
            for lower, higher in combinations(sorted(findings, key=lambda finding: finding.impact or 0.0), 2):
                counts["pairs"] += 1
                if not is_order_open(lower, higher):
                    counts["stated"] += 1
                    counts["replicated"] += replicates[lower.element] < replicates[higher.element]
    return counts


def main() -> None:
    """Print the fitted noise, and the counts for both halves of the characters."""
    rows = read_rows(Path(sys.argv[1]))
    print(f"mid-scale noise: {fit_mid_scale_noise(rows):.1f} points")
    for name, characters in (("fitted", FITTED_CHARACTERS), ("held out", HELD_OUT_CHARACTERS)):
        for is_coarse in (False, True):
            print(
                name,
                "coarse" if is_coarse else "reported",
                dict(count_replications(rows, characters, is_coarse=is_coarse)),
            )


if __name__ == "__main__":
    main()
