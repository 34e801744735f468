"""Baseline for benchmarks.check: each image's cosine with a reference, by SigLIP and DINOv2, in batches.

python check_peer.py BATCH THREADS REFERENCE IMAGE...
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from PIL import Image
from transformers import AutoImageProcessor, Dinov2Model, SiglipVisionModel

MODELS = {"google/siglip-base-patch16-224": SiglipVisionModel, "facebook/dinov2-small": Dinov2Model}


def main(batch_size, thread_count, paths):
    """Print, as JSON, the mean cosine of each of `paths[1:]` with `paths[0]` over both models."""
    torch.set_num_threads(thread_count)
    processor_model_pairs = [
        (AutoImageProcessor.from_pretrained(name), model_class.from_pretrained(name))
        for name, model_class in MODELS.items()
    ]

    def preprocess_image(path):
        image = Image.open(path).convert("RGB")
        return [processor(images=image, return_tensors="pt").pixel_values for processor, _ in processor_model_pairs]

    batch_embeddings = []
    with torch.inference_mode(), ThreadPoolExecutor(thread_count) as executor:
        for start in range(0, len(paths), batch_size):
            inputs = zip(*executor.map(preprocess_image, paths[start : start + batch_size]), strict=True)
            outputs = [
                model(torch.cat(tensors)).pooler_output
                for (_, model), tensors in zip(processor_model_pairs, inputs, strict=True)
            ]
            batch_embeddings.append(torch.cat([torch.nn.functional.normalize(output) for output in outputs], dim=1))
    embeddings = torch.cat(batch_embeddings)
    print(json.dumps((embeddings[1:] @ embeddings[0] / len(processor_model_pairs)).tolist()))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
