"""OWL-ViT through transformers. Run with a Python that has torch and transformers.

python transformers_detector.py OUTPUT_DIRECTORY LABEL...

Writes detected.npz for this directory: the highest-scoring boxes in protocols/pool/robot.png.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoTokenizer, OwlViTForObjectDetection

REPOSITORY = "google/owlvit-base-patch32"
PROMPT_TEMPLATES = "{}", "a {}", "a photo of a {}", "a drawing of a {}", "a cartoon {}"
MEAN, STANDARD_DEVIATION = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
model, tokenizer = OwlViTForObjectDetection.from_pretrained(REPOSITORY), AutoTokenizer.from_pretrained(REPOSITORY)


def embed_query(label):
    prompts = [template.format(label) for template in PROMPT_TEMPLATES]
    tokens = tokenizer(prompts, padding="max_length", max_length=16, return_tensors="pt")
    vectors = model.owlvit.text_projection(model.owlvit.text_model(**tokens)[1])
    return torch.nn.functional.normalize(torch.nn.functional.normalize(vectors).mean(0), dim=0)


def main(output_directory, *labels):
    queries = {label: embed_query(label) for label in labels}
    robot = Image.open(Path(__file__).parents[3] / "protocols/pool/robot.png").convert("RGBA")
    robot = robot.resize((768, 768), Image.Resampling.LANCZOS)
    square = np.array(Image.alpha_composite(Image.new("RGBA", robot.size, "grey"), robot))[..., :3]
    pixels = ((torch.from_numpy(square) / 255 - torch.tensor(MEAN)) / torch.tensor(STANDARD_DEVIATION)).permute(
        2, 0, 1
    )[None]
    grid = model.image_embedder(pixels)[0]
    patches = grid.flatten(1, 2)
    scores = model.class_predictor(patches, torch.stack([*queries.values()])[None])[0][0].sigmoid().amax(1)
    top_indices = scores.topk(3).indices
    boxes = model.box_predictor(patches, grid)[0, top_indices]
    np.savez(
        Path(output_directory, "detected.npz"), patches=top_indices, scores=scores[top_indices], middles_and_sizes=boxes
    )


with torch.inference_mode():
    main(*sys.argv[1:])
