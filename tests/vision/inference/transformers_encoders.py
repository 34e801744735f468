"""The same models through transformers. Run with a Python that has torch, transformers and sentencepiece.

python transformers_encoders.py INPUTS.npz OUTPUTS.npz    # INPUTS holds `squares` and `prompts`
"""

import sys

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

SIGLIP, DINOV2 = "google/siglip-base-patch16-224", "facebook/dinov2-small"
BATCH_SIZE = 16
siglip, dinov2 = AutoModel.from_pretrained(SIGLIP), AutoModel.from_pretrained(DINOV2)
ENCODERS = {
    "siglip": (siglip.vision_model, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "dinov2": (dinov2, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


def run_encoder(name, squares):
    encoder, mean, std = ENCODERS[name]
    scaled = (torch.from_numpy(squares) / 255 - torch.tensor(mean)) / torch.tensor(std)
    return encoder(pixel_values=scaled.permute(0, 3, 1, 2))


def write_embeddings(input_path, output_path):
    input_arrays, results = dict(np.load(input_path)), {}
    for name in ENCODERS:
        batches = [
            run_encoder(name, input_arrays["squares"][start : start + BATCH_SIZE])
            for start in range(0, len(input_arrays["squares"]), BATCH_SIZE)
        ]
        results[name] = torch.cat([batch.pooler_output for batch in batches])
        results[f"{name}_last_patches"] = torch.cat([batch.last_hidden_state[:, -4:] for batch in batches])
    tokenizer = AutoTokenizer.from_pretrained(SIGLIP)
    tokens = tokenizer(
        input_arrays["prompts"].tolist(), padding="max_length", truncation=True, return_tensors="pt"
    ).input_ids
    results |= {"tokens": tokens, "text": siglip.text_model(input_ids=tokens).pooler_output}
    np.savez_compressed(output_path, **{name: values.numpy() for name, values in results.items()})


with torch.inference_mode():
    write_embeddings(*sys.argv[1:])
