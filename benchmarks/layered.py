"""Count the layered files that render as their programs show them: python -m benchmarks.layered DIRECTORY... [--each]

In each file, up to three visible layers are removed in turn. A file that stores no composite is compared with the PNG
of the same name, or of its first frame.
"""

import argparse
import random
from collections import Counter, defaultdict
from pathlib import Path

from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import flatten_alpha
from judgekit.records.errors import InputError
from judgekit.variants.layers.loader import read_layers
from judgekit.variants.layers.variant_renderer import VariantRenderError

FORMAT_BY_SUFFIX = {
    ".psd": "PSD",
    ".psb": "PSD",
    ".ora": "OpenRaster",
    ".kra": "Krita",
    ".ase": "Aseprite",
    ".aseprite": "Aseprite",
}


def evaluate_file(path):
    """Yield (outcome, detail) for opening the file, comparing it with its export and removing layers."""
    try:
        stack = read_layers(path)
    except InputError as error:
        yield "file refused", error.problems[0].message
        return
    yield "file opened", ""
    reference = stack.render_image()
    exports = [png for name in (path.stem, f"{path.stem}_01") if (png := path.with_name(f"{name}.png")).exists()]
    if exports and (exported := read_image(exports[0])).shape == reference.shape:
        mean_difference = abs(flatten_alpha(reference).astype(int) - flatten_alpha(exported))[..., :3].mean()
        yield ("like its export", "") if mean_difference <= 1 else ("unlike its export", f"{mean_difference:.1f}")
    visible_ids = [layer.id for layer in stack.list_layers() if layer.is_visible]
    for layer_id in random.Random(0).sample(visible_ids, min(3, len(visible_ids))):
        try:
            stack.render_image([layer_id])
            yield "variant made", ""
        except VariantRenderError as error:
            yield "variant refused", error.problems[0].message


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--each", action="store_true", help="print the reason for each failure")
    options, counts_by_format = parser.parse_args(), defaultdict(Counter)
    for path in sorted(file for directory in options.paths for file in directory.rglob("*")):
        for outcome, detail in evaluate_file(path) if path.suffix.lower() in FORMAT_BY_SUFFIX else ():
            counts_by_format[FORMAT_BY_SUFFIX[path.suffix.lower()]][outcome] += 1
            if options.each and detail:
                print(f"{path.name}: {outcome}: {detail}", flush=True)
    for format_name, counts in counts_by_format.items():
        print(format_name, dict(sorted(counts.items())))
