"""Encoders that map images and text prompts to unit vectors."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.foreground import GREY
from judgekit.imaging.transforms import Pixels, compute_fitted_size, flatten_alpha, get_size
from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.vision.inference.cache import ensure_graph_file, ensure_vocabulary_file
from judgekit.vision.inference.model_configs import (
    IMAGE_ENCODER_CONFIGS,
    PROMPT_TOKEN_COUNT,
    SIGLIP_TEXT,
    EncoderConfig,
)

_EXECUTION_PROVIDERS = ["CPUExecutionProvider"]


def normalize_vectors(vectors: Embeddings) -> Embeddings:
    """Return `vectors` scaled to unit length along the last axis, as float32."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12), np.float32)


def resize_array(image: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """Resize `image` to `size` (width, height), by area averaging to reduce and bicubic interpolation to enlarge."""
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if max(get_size(image)) > max(size) else cv2.INTER_CUBIC
    )


def letterbox_array(image: NDArray[Any], side_px: int, fill: tuple[int, ...]) -> NDArray[Any]:
    """Center `image` in a square of `side_px` padded with `fill`, without cropping or changing its aspect ratio."""
    width, height = compute_fitted_size(get_size(image), side_px)
    left, top = (side_px - width) // 2, (side_px - height) // 2
    margins = top, side_px - height - top, left, side_px - width - left
    return cv2.copyMakeBorder(resize_array(image, (width, height)), *margins, cv2.BORDER_CONSTANT, value=fill)


def build_patch_inputs(
    config: EncoderConfig, square: NDArray[np.uint8], patch_mask: NDArray[np.bool] | None
) -> dict[str, NDArray[Any]]:
    """Return the graph inputs for the patches of `square` that `patch_mask` selects, or for all if it is None.

    "input" holds the patches' RGB bytes, and "places" their interpolation weights over the trained position embeddings.
    """
    grid_size = len(square) // config.patch_size_px
    rows, columns = np.nonzero(np.ones((grid_size, grid_size)) if patch_mask is None else patch_mask)
    patches = square.reshape(grid_size, config.patch_size_px, grid_size, -1)[rows, :, columns]
    interpolation = cv2.resize(
        np.eye(config.grid_size, dtype=np.float32), (config.grid_size, grid_size), interpolation=cv2.INTER_CUBIC
    )
    position_weights = interpolation[rows, :, None] * interpolation[columns, None, :]
    return {"input": patches.reshape(1, len(rows), -1), "places": position_weights.reshape(len(rows), -1)}


class ImageEncoder:
    """Thread-safe image encoder for the model "siglip" or "dinov2".

    The constructor downloads and builds the model on a cache miss, and raises InputError for any other `model`.
    """

    def __init__(self, model: str, model_directory: str | None = None) -> None:
        if model not in IMAGE_ENCODER_CONFIGS:
            raise make_input_error(
                f"there is no local model '{model}'.{format_suggestion(model, IMAGE_ENCODER_CONFIGS)}"
            )
        self.config = IMAGE_ENCODER_CONFIGS[model]
        self._session = load_encoder_session(self.config, model_directory)

    def embed_image(self, pixels: Pixels) -> Embeddings:
        """Return the unit embedding of the whole image. For the subject alone, pass `isolate_figure(pixels).pixels`."""
        return self.encode_square(self.preprocess_image(pixels))[0]

    def preprocess_image(self, pixels: Pixels) -> NDArray[np.uint8]:
        """Return the letterboxed RGB square that is the model's input."""
        return np.ascontiguousarray(
            letterbox_array(flatten_alpha(pixels, GREY), self.config.input_side_px, GREY)[..., :3]
        )

    def encode_square(
        self, square: NDArray[np.uint8], patch_mask: NDArray[np.bool] | None = None
    ) -> tuple[Embeddings, Embeddings]:
        """Return the global embedding of `square` and its patch embeddings in row-major order, all of unit length.

        The side of `square` may be any multiple of the patch size. Run time grows with the patch count, so `patch_mask`
        can restrict the input to a subset of the patches.
        """
        global_embedding, patches = self._session.run(None, build_patch_inputs(self.config, square, patch_mask))
        return normalize_vectors(global_embedding[0, 0]), normalize_vectors(patches[0])


class TextEncoder:
    """SigLIP's text encoder, in the embedding space of `ImageEncoder("siglip")`. It uses a prompt's first 63 tokens."""

    def __init__(self, model_directory: str | None = None) -> None:
        from sentencepiece import SentencePieceProcessor

        vocabulary_path = ensure_vocabulary_file(SIGLIP_TEXT, model_directory)
        try:
            self._tokenizer = SentencePieceProcessor(model_proto=vocabulary_path.read_bytes())
        except RuntimeError:
            raise make_input_error(
                f"is not the spiece.model of {SIGLIP_TEXT.repository}", model_directory or vocabulary_path
            ) from None
        self._session = load_encoder_session(SIGLIP_TEXT, model_directory)

    def embed_prompts(self, prompts: Sequence[str]) -> Embeddings:
        """Return unit embeddings of shape (len(prompts), hidden_size)."""
        rows = [
            self._session.run(None, {"input": np.array([self.tokenize_prompt(prompt)], np.int64)})[0]
            for prompt in prompts
        ]
        return normalize_vectors(np.array(rows, np.float32).reshape(len(prompts), SIGLIP_TEXT.hidden_size))

    def tokenize_prompt(self, prompt: str) -> list[int]:
        """Return token ids as in training: lowercased, without punctuation, and padded with the end token."""
        words = prompt.lower().translate(str.maketrans("", "", string.punctuation)).split()
        tokens: list[int] = self._tokenizer.encode(" ".join(words))[: PROMPT_TOKEN_COUNT - 1]
        return tokens + [self._tokenizer.eos_id()] * (PROMPT_TOKEN_COUNT - len(tokens))


def load_encoder_session(config: EncoderConfig, model_directory: str | None) -> Any:
    """Return an ONNX Runtime session for the encoder, building its graph on a cache miss."""
    return create_inference_session(
        ensure_graph_file(config, model_directory), is_quantized=config.unquantized_layer_count < config.layer_count
    )


def create_inference_session(path: Path, *, is_quantized: bool = False) -> Any:
    """Return a single-threaded ONNX Runtime session for the graph at `path`.

    Set `is_quantized` if the graph has int8 matrix products. Raises InputError if the file cannot be loaded.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # One image per thread uses the cores better than threads within one image, and leaves no thread spinning.
    options.intra_op_num_threads = 1
    if is_quantized and _has_int8_saturation(options):
        options.add_session_config_entry("session.x64quantprecision", "1")  # exact, but about 1.5 times slower
    try:
        return onnxruntime.InferenceSession(path, options, providers=_EXECUTION_PROVIDERS)
    except Exception as error:  # ONNX Runtime's errors have no other base class in common
        raise make_input_error(f"cannot be loaded ({error}); delete it, and it is built again", path) from None


def _has_int8_saturation(options: Any) -> bool:
    """Test whether the fastest int8 matrix product clips large sums, as it does on x86 processors without VNNI."""
    import onnxruntime
    from onnx import TensorProto

    from judgekit.vision.inference.onnx_builder import LinearLayer, OnnxGraphBuilder

    graph, ones = OnnxGraphBuilder(), np.ones((64, 64), np.float32)
    product = graph.add_quantized_linear(
        graph.add_input("input", TensorProto.FLOAT, [64, 64]), LinearLayer(ones, ones[0] * 0)
    )
    model = graph.serialize_model([product])
    result = onnxruntime.InferenceSession(model, options, providers=_EXECUTION_PROVIDERS).run(None, {"input": ones})[0]
    return not np.allclose(result, 64, rtol=0.01)
