"""Rendering of a model sheet as an HTML page that prints on one sheet of paper."""

from markupsafe import Markup

from judgekit.imaging.transforms import Pixels, encode_jpeg
from judgekit.report.impact_scale import get_impact_hex
from judgekit.report.model_sheet import layout
from judgekit.report.model_sheet.content import ModelSheet
from judgekit.report.rendering import render_page, to_data_url


def render_model_sheet_html(sheet: ModelSheet) -> bytes:
    """Return `sheet` as a self-contained HTML page."""
    callouts, ranking_layout = layout.place_callouts(sheet), layout.compute_ranking_layout(sheet)
    boxes = {
        "header": layout.HEADER_RECT,
        "figure": layout.compute_figure_rect(sheet),
        "ranking": ranking_layout.box,
        "colors": layout.compute_colors_rect(sheet),
        "decided": layout.DECISIONS_RECT,
        "prompt": layout.PROMPT_RECT,
        "footer": layout.FOOTER_RECT,
        **{f"callout-{callout.number}": callout.box for callout in callouts},
    }
    layout_css = "".join(
        f"#{element_id} {{ --x: {x:.1f}; --y: {y:.1f}; --width: {width:.1f}; --height: {height:.1f}; }}\n"
        for element_id, (x, y, width, height) in boxes.items()
    )
    layout_css += (
        f"#ranking {{ --row-height: {ranking_layout.row_height:.2f}; --font-size: {ranking_layout.font_size}; "
        f"--inset-width: {ranking_layout.inset.width:.1f}; }}\n"
    )
    if callouts:
        box = callouts[0].box
        line_count = int((box.height - 42) / 13) - layout.can_fit_description(box)
        layout_css += f".callout {{ --side: {layout.compute_evidence_size(box):.1f}; --lines: {line_count}; }}\n"
    return render_page(
        "model_sheet.html.j2",
        sheet=sheet,
        callouts=callouts,
        layout=layout,
        get_impact_hex=get_impact_hex,
        extra_css=layout_css,
        to_jpeg_url=_to_jpeg_url,
    )


def _to_jpeg_url(pixels: Pixels) -> Markup:
    return to_data_url(encode_jpeg(pixels, 92))
