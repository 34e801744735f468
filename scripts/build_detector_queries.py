"""Build the OWL-ViT text embeddings that the detector scores boxes against. The text model runs in NumPy."""

import io
from pathlib import Path
from typing import Any

import click
import numpy as np
from safetensors import safe_open
from scipy.special import expit, softmax
from tokenizers import Tokenizer, models, pre_tokenizers

from judgekit.imaging.arrays import Embeddings
from judgekit.records.filesystem import write_atomically
from judgekit.vision.inference import detector
from judgekit.vision.inference.encoders import normalize_vectors
from judgekit.vision.inference.hub import WEIGHTS_FILENAME, download_file
from judgekit.vision.inference.model_configs import OWLVIT
from scripts.command import ScriptCommand, add_output_option

PROMPT_TEMPLATES = ("{}", "a {}", "a photo of a {}", "a drawing of a {}", "a cartoon {}")
# From `text_config` in the model's config.json.
LAYER_COUNT, HEAD_COUNT = 12, 8
START_TOKEN, END_TOKEN = 49406, 49407


class OwlTextEncoder:
    """OWL-ViT's text model, a causal CLIP transformer. It supports prompts of ASCII words, up to 14 tokens."""

    def __init__(self) -> None:
        vocabulary_path, merges_path, weights_path = (
            download_file(OWLVIT.repository, name, OWLVIT.revision)
            for name in ("vocab.json", "merges.txt", WEIGHTS_FILENAME)
        )
        tokenizer = Tokenizer(models.BPE(vocabulary_path, merges_path, end_of_word_suffix="</w>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        self._tokenizer = tokenizer.compile()
        with safe_open(weights_path, "numpy") as file:
            names = file.keys()
            self._tensors: dict[str, Embeddings] = {
                name.removeprefix("owlvit.").removeprefix("text_model."): file.get_tensor(name)
                for name in names
                if name.startswith("owlvit.text_")
            }

    def embed_prompt(self, prompt: str) -> Embeddings:
        """Return the 512-dimensional unit vector of `prompt`."""
        token_ids = [START_TOKEN, *self._tokenizer.encode(prompt.lower()).ids, END_TOKEN]
        states = self._tensors["embeddings.token_embedding.weight"][token_ids]
        states += self._tensors["embeddings.position_embedding.weight"][: len(token_ids)]
        for index in range(LAYER_COUNT):
            layer = f"encoder.layers.{index}"
            states += self._apply_attention(self._apply_norm(states, f"{layer}.layer_norm1"), f"{layer}.self_attn")
            hidden = self._apply_linear(self._apply_norm(states, f"{layer}.layer_norm2"), f"{layer}.mlp.fc1")
            states += self._apply_linear(hidden * expit(1.702 * hidden), f"{layer}.mlp.fc2")  # QuickGELU
        return normalize_vectors(
            self._tensors["text_projection.weight"] @ self._apply_norm(states, "final_layer_norm")[-1]
        )

    def _apply_attention(self, states: Embeddings, name: str) -> Embeddings:
        token_count = len(states)
        query, key, value = (
            self._apply_linear(states, f"{name}.{projection}").reshape(token_count, HEAD_COUNT, -1).swapaxes(0, 1)
            for projection in ("q_proj", "k_proj", "v_proj")
        )
        logits = np.where(np.tri(token_count, dtype=bool), query @ key.mT / query.shape[-1] ** 0.5, -np.inf)
        attended = (softmax(logits, axis=-1) @ value).swapaxes(0, 1).reshape(token_count, -1)
        return self._apply_linear(attended, f"{name}.out_proj")

    def _apply_linear(self, states: Embeddings, name: str) -> Embeddings:
        return np.asarray(states @ self._tensors[f"{name}.weight"].T + self._tensors[f"{name}.bias"], np.float32)

    def _apply_norm(self, states: Embeddings, name: str) -> Embeddings:
        deviation = np.sqrt(states.var(axis=-1, keepdims=True) + OWLVIT.epsilon)
        normalized: Embeddings = (states - states.mean(axis=-1, keepdims=True)) / deviation
        return normalized * self._tensors[f"{name}.weight"] + self._tensors[f"{name}.bias"]


@click.command(cls=ScriptCommand)
@add_output_option(detector.QUERIES_PATH)
def main(output_path: Path) -> None:
    """Build queries.npz from FIGURE_LABELS and FACE_LABELS in judgekit/vision/inference/detector.py."""
    encoder = OwlTextEncoder()
    queries: dict[str, Any] = {}
    for label in (*detector.FIGURE_LABELS, *detector.FACE_LABELS):
        embeddings = [encoder.embed_prompt(template.format(label)) for template in PROMPT_TEMPLATES]
        queries[label] = normalize_vectors(np.mean(embeddings, axis=0)).astype(np.float16)
    np.savez(buffer := io.BytesIO(), **queries)
    write_atomically(output_path, buffer.getvalue())


if __name__ == "__main__":
    main()
