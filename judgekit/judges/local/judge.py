"""A judge that measures likeness with a local image encoder. It needs no API key, and ignores the question."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import override

import cv2

from judgekit.imaging.transforms import decode_image
from judgekit.judges.base import BlindJudge
from judgekit.records.errors import make_input_error
from judgekit.records.judging import Reply, Seat
from judgekit.vision.inference.model_configs import IMAGE_ENCODER_CONFIGS
from judgekit.vision.recognition.classifier import IdentityClassifier
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.scorer import Scorer
from judgekit.vision.recognition.viewer_model import VIEWER_WEIGHTS, compute_figure_distances, estimate_percent_yes

# Shared by all judges, so that memory and CPU use scale with the core count and not with the queue length.
_EXECUTOR = ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), 8), "local-judge")
_CHARACTER_LABEL = "the character"


class LocalJudge(BlindJudge):
    """A classifier built from blinded images of the character (`references`) and of other characters (`others`).

    `panel` supplies the other local judges' model directories, since all of them use DINOv2 to locate the head.
    """

    def __init__(
        self, judge_config: Seat, references: Sequence[bytes], others: Sequence[bytes], panel: Sequence[Seat] = ()
    ) -> None:
        self._judge_config, self._references, self._others = judge_config, references, others
        local_configs = [config for config in (*panel, judge_config) if config.model.startswith("local/")]
        self._scorer = Scorer({config.model_id: config.folder for config in local_configs}, [judge_config.model_id])
        self._classifier_lock = asyncio.Lock()
        self._classifier: IdentityClassifier | None = None

    @override
    async def prepare(self) -> None:
        """Download and load the model, and embed the references, on the first call only."""
        await self._get_classifier()

    @override
    async def ask(self, reference: bytes, candidate: bytes, question: str) -> Reply:
        """Compare `candidate` with all the references that were passed to the constructor."""
        return await _run_in_executor(partial(self._compute_reply, await self._get_classifier(), candidate))

    def _compute_reply(self, classifier: IdentityClassifier, candidate: bytes) -> Reply:
        figure, model = self._embed_image(candidate), self._judge_config.model_id
        prediction = classifier.predict_with_model(figure, _CHARACTER_LABEL, model)
        percent_yes = max(
            estimate_percent_yes(compute_figure_distances(figure, reference, model), VIEWER_WEIGHTS[model])
            for reference in classifier.references_by_character[_CHARACTER_LABEL]
        )
        return Reply(
            prediction.vote,
            prediction.reason,
            model=IMAGE_ENCODER_CONFIGS[model].versioned_id,
            score=prediction.score,
            sure=prediction.is_confident,
            percent_yes=round(percent_yes, 1),
        )

    async def _get_classifier(self) -> IdentityClassifier:
        if not self._references or not self._others:
            raise make_input_error(
                "needs a reference and at least one other character to compare with", key=self._judge_config.name
            )
        async with self._classifier_lock:
            if self._classifier is None:
                images, reference_count = (*self._references, *self._others), len(self._references)
                embeddings = await asyncio.gather(
                    *(_run_in_executor(partial(self._embed_image, image)) for image in images)
                )
                self._classifier = IdentityClassifier(
                    {_CHARACTER_LABEL: embeddings[:reference_count]}, embeddings[reference_count:]
                )
            return self._classifier

    def _embed_image(self, blinded_image: bytes) -> FigureEmbedding:
        return self._scorer.embed_figure(self._scorer.isolate_figure(decode_image(blinded_image)))


async def _run_in_executor[T](function: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_EXECUTOR, function)
