"""Detection of color metrics that rank variants differently from each other or from the judges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from operator import itemgetter

from judgekit.records.drift_results import ColorMetrics, DriftMeasurement, MetricDisagreement
from judgekit.records.trials import Trial

MAX_NOTES_PER_KIND = 2  # per element


@dataclass(frozen=True)
class _RankingMetric:
    field: str
    label: str
    noise: float  # roughly the change caused by re-saving an image; smaller differences are not ranked
    format_string: str

    def get_distance(self, metrics: ColorMetrics | None) -> float:
        """Return the distance from the reference; NaN without `metrics`, so that every comparison is False."""
        return abs(float(getattr(metrics, self.field, "nan")))


_RGB = _RankingMetric("rgb_distance", "RGB distance", 2.0, "{:.1f}")
_SPREAD = _RankingMetric("spread_change", "channel spread", 0.03, "{:+.0%}")
_CHROMA = _RankingMetric("chroma_change", "chroma", 0.03, "{:+.0%}")
_DELTA_E = _RankingMetric("delta_e", "deltaE2000", 1.0, "{:.1f}")
_HUE = _RankingMetric("hue_shift", "hue", 3.0, "{:+.0f}°")
_METRICS = (_RGB, _CHROMA, _SPREAD, _DELTA_E, _HUE)  # those most often relied on alone come first


@dataclass(frozen=True)
class _MeasuredTrial:
    trial: Trial
    measurement: DriftMeasurement
    distances: dict[str, float]


def find_metric_disagreements(trials: Sequence[Trial]) -> list[MetricDisagreement]:
    """Return the most informative disagreements for each element, each about a different pair of variants."""
    by_element: dict[str, list[_MeasuredTrial]] = defaultdict(list)
    for trial in trials:
        for measurement in trial.inspection.readings if trial.is_tested else ():
            # The color distance of an intentionally replaced element is not meaningful.
            if measurement.lenses and not (measurement.intended and trial.change != "color"):
                distances = {metric.field: metric.get_distance(measurement.lenses) for metric in _METRICS}
                by_element[measurement.element].append(_MeasuredTrial(trial, measurement, distances))
    notes = []
    for entries in by_element.values():
        reported_pairs: set[frozenset[str]] = set()
        for candidates in (_compare_with_verdicts(entries), _compare_metrics(entries)):
            limit = len(reported_pairs) + MAX_NOTES_PER_KIND
            for note in candidates:
                if frozenset(note.trials) not in reported_pairs:
                    reported_pairs.add(frozenset(note.trials))
                    notes.append(note)
                if len(reported_pairs) == limit:
                    break
    return notes


def _compare_with_verdicts(entries: list[_MeasuredTrial]) -> Iterator[MetricDisagreement]:
    # A variant that failed with this color intact failed for another reason, which no color metric measures.
    failed = [e for e in entries if e.trial.verdict == "different" and e.measurement.drift == "drifted"]
    passed = [e for e in entries if e.trial.verdict == "same"]
    for metric in _METRICS if failed and passed else ():
        near = min(failed, key=lambda entry: entry.distances[metric.field])
        far = max(passed, key=lambda entry: entry.distances[metric.field])
        if _compute_margin(metric, near, far) > 1:
            other_metric = max(_METRICS, key=lambda other_metric: _compute_margin(other_metric, far, near))
            text = f"{_describe_order(metric, near, far)}, yet the first failed and the second passed."
            is_reversed = _compute_margin(other_metric, far, near) > 1
            if is_reversed:
                text += f" {_describe_reversal(other_metric, near, far)}"
            is_robust, robustness_text = _check_robustness(metric, near, far)
            ids, other_field = (near.trial.id, far.trial.id), other_metric.field if is_reversed else None
            element, text = near.measurement.element, f"{text} {robustness_text}"
            yield MetricDisagreement(
                element, "failed-ranked-above-passed", metric.field, other_field, ids, is_robust, text
            )


def _compare_metrics(entries: list[_MeasuredTrial]) -> Iterator[MetricDisagreement]:
    varying = [metric for metric in _METRICS if max(entry.distances[metric.field] for entry in entries) > metric.noise]
    for metric, other_metric in combinations(varying, 2):
        if pair := _find_largest_reversal(entries, metric, other_metric):
            near, far = pair
            is_robust, robustness_text = _check_robustness(metric, near, far)
            text = (
                f"{_describe_order(metric, near, far)}. {_describe_reversal(other_metric, near, far)} {robustness_text}"
            )
            ids = near.trial.id, far.trial.id
            yield MetricDisagreement(
                near.measurement.element, "lenses-disagree", metric.field, other_metric.field, ids, is_robust, text
            )


def _find_largest_reversal(
    entries: list[_MeasuredTrial], metric: _RankingMetric, other_metric: _RankingMetric
) -> tuple[_MeasuredTrial, _MeasuredTrial] | None:
    """Return the pair that the two metrics most clearly rank in opposite orders, or None.

    Of the entries clearly nearer by `metric`, only the farthest by `other_metric` needs to be compared.
    """
    ranked = sorted(
        ((e.distances[metric.field], e.distances[other_metric.field], e) for e in entries), key=itemgetter(0)
    )
    max_margin, pair = 1.0, None
    index, farthest = 0, ranked[0]
    for distance, other_distance, entry in ranked:
        while ranked[index][0] < distance - metric.noise:
            farthest = max(farthest, ranked[index], key=itemgetter(1))
            index += 1
        margin = min((distance - farthest[0]) / metric.noise, (farthest[1] - other_distance) / other_metric.noise)
        if margin > max_margin:
            max_margin, pair = margin, (farthest[2], entry)
    return pair


def _compute_margin(metric: _RankingMetric, near: _MeasuredTrial, far: _MeasuredTrial) -> float:
    """Return how much farther `far` is than `near`, in multiples of the metric's noise."""
    return (far.distances[metric.field] - near.distances[metric.field]) / metric.noise


def _format_values(metric: _RankingMetric, *entries: _MeasuredTrial) -> str:
    return " against ".join(
        metric.format_string.format(getattr(entry.measurement.lenses, metric.field)) for entry in entries
    )


def _describe_order(metric: _RankingMetric, near: _MeasuredTrial, far: _MeasuredTrial) -> str:
    names = f"{near.trial.variant} nearer to the reference than {far.trial.variant}"
    return f"For {near.measurement.element}, {metric.label} puts {names} ({_format_values(metric, near, far)})"


def _describe_reversal(metric: _RankingMetric, near: _MeasuredTrial, far: _MeasuredTrial) -> str:
    return f"By {metric.label} it is the other way round ({_format_values(metric, near, far)})."


def _check_robustness(metric: _RankingMetric, near: _MeasuredTrial, far: _MeasuredTrial) -> tuple[bool, str]:
    """Return whether the order holds on the shrunk and the grown region, and a sentence that says so."""
    near_values, far_values = near.measurement, far.measurement
    extents = {"shrunk": (near_values.shrunk, far_values.shrunk), "grown": (near_values.grown, far_values.grown)}
    failed_extents = [
        name
        for name, (first, second) in extents.items()
        if not metric.get_distance(first) < metric.get_distance(second)
    ]
    if failed_extents:
        return False, f"The order by {metric.label} did not hold on the {' or the '.join(failed_extents)} region."
    return True, f"The order by {metric.label} held on the shrunk and the grown region."
