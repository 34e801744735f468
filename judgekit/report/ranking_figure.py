"""The ranking's shaded figure, made from stored images alone and reused from an earlier report where possible."""

from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.results import RunResult
from judgekit.report.embedded_images import EmbeddedImages
from judgekit.report.previews import PreviewCache
from judgekit.report.ranking import Ranking, ShadedFigure
from judgekit.report.rendering import to_data_url


def build_shaded_figure(
    ranking: Ranking, result: RunResult, previews: PreviewCache, previous_images: EmbeddedImages | None = None
) -> ShadedFigure | None:
    """Return the reference of `result`, shaded by `ranking`; None if that has no rows.

    An element is shaded only if its strongest image is a trial of `result` that is aligned with the reference.
    """
    if not ranking.rows:
        return None
    aligned_images = {trial.picture.identity: trial.picture for trial in result.trials if trial.inspection.aligned}
    changes = [
        (row.rank, image.image, row.impact)
        for row in ranking.rows
        if (image := aligned_images.get(row.evidence.picture.identity))
    ]
    key = compute_fingerprint([result.reference.image, changes])[:16]
    if previous_images and (figure := previous_images.get_shaded_figure(key)):
        return figure
    from judgekit.report.changed_regions import render_shaded_reference

    jpeg, anchors = render_shaded_reference(result.reference.image, changes, previews, len(result.trials))
    return ShadedFigure(key, to_data_url(jpeg), anchors)
