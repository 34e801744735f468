"""Measure how closely proposals and clicks match the layers of flattened art.

python -m benchmarks.parts [design|held-out]    the figures in docs/parts.md
python -m benchmarks.parts export DIRECTORY     writes the design set for scripts.fit_click_weights
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import judgekit
from judgekit.imaging.transforms import encode_image
from judgekit.records.filesystem import write_atomically
from judgekit.vision.segmentation.prepared_image import load_segmentation_models
from scripts.simulated_clicks import CLICK_COUNT, MIN_PART_FRACTION, choose_next_click
from tests.vision.segmentation.ground_truth import compute_mask_iou, load_development_set, load_held_out_set

DATASET_LOADERS = {"design": load_development_set, "held-out": load_held_out_set}


def select_large_parts(ground_truth, min_area_fraction):
    """Return the named part masks that cover more than `min_area_fraction` of the figure."""
    return {
        name: mask
        for name, mask in ground_truth.part_masks.items()
        if name and mask.sum() > min_area_fraction * ground_truth.figure_mask.sum()
    }


def call_timed(seconds, function, *arguments):
    """Return the result of `function`, and append its CPU time to the list `seconds`."""
    start_time = time.process_time()
    result = function(*arguments)
    seconds.append(time.process_time() - start_time)
    return result


def simulate_clicks(image, true_mask, initial_mask, seconds):
    """Return the intersection over union after each simulated click."""
    clicks, mask, ious = [], np.zeros_like(true_mask) if initial_mask is None else initial_mask > 0.5, []
    for _ in range(CLICK_COUNT):
        if click := choose_next_click(true_mask, mask):
            clicks.append(click)
            mask = call_timed(seconds, judgekit.refine_part, image, clicks, initial_mask) > 0.5
        ious.append(compute_mask_iou(true_mask, mask))
    return ious


def measure_dataset(name):
    """Print the accuracy and CPU time of proposals and clicks on the dataset `name`."""
    seconds, ious, proposal_ious = defaultdict(list), defaultdict(list), defaultdict(list)
    for ground_truth in DATASET_LOADERS[name]():
        image = call_timed(seconds["open"], judgekit.open_picture, ground_truth.pixels)
        proposals = call_timed(seconds["propose"], judgekit.propose_parts, image)
        row = []
        for part, true_mask in select_large_parts(ground_truth, MIN_PART_FRACTION).items():
            nearest = max(proposals, key=lambda proposal: compute_mask_iou(true_mask, proposal.mask > 0.5))
            proposal_ious[part].append(compute_mask_iou(true_mask, nearest.mask > 0.5))
            ious["from nothing"].append(simulate_clicks(image, true_mask, None, seconds["click"]))
            ious["from the nearest proposal"].append(simulate_clicks(image, true_mask, nearest.mask, seconds["click"]))
            row.append(f"{part} as {nearest.name} {proposal_ious[part][-1]:.2f}, {ious['from nothing'][-1][-1]:.2f}")
        print(f"{ground_truth.name}: {'; '.join(row)}")
    print(f"\n{name}: median overlap of {len(ious['from nothing'])} parts")
    for initial_state, rows in ious.items():
        best = np.max(rows, axis=1)
        print(f"  {initial_state}: after each click {np.median(rows, axis=0).round(3)}", end=", ")
        print(f"best of them {np.median(best):.3f}, {np.mean(best >= 0.92):.0%} at 0.92 or more")
    for part in ("hair", "garment", "outfit"):
        print(f"  unaided, {part}: {np.median(proposal_ious[part]):.2f} of {np.sort(proposal_ious[part]).round(2)}")
    for step, durations in seconds.items():
        print(f"  {step}: median {np.median(durations):.2f}, most {max(durations):.2f} processor-seconds")


def export_design_set(output_directory):
    """Write the design set in the directory layout that scripts.fit_click_weights reads."""
    for ground_truth in load_development_set():
        directory = output_directory / ground_truth.name
        write_atomically(directory / "image.png", encode_image(ground_truth.pixels, "PNG"))
        for name, mask in ground_truth.part_masks.items():
            write_atomically(directory / "masks" / f"{name}.png", judgekit.mask_png(mask.astype(np.float32)))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", output_directory]:
            export_design_set(Path(output_directory))
        case set_names:
            load_segmentation_models()
            for set_name in set_names or DATASET_LOADERS:
                measure_dataset(set_name)
