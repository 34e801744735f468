"""The speed benchmark's job for Inspect AI. It runs in the peers' environment, in the job's directory."""

from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import includes
from inspect_ai.solver import generate

QUESTION = "Is this the same character as the reference, yes or no?"


@task
def same_character(directory):
    def build_sample(path):
        images = [ContentImage(image=str(image)) for image in (Path(directory, "reference.png"), path)]
        return Sample(input=[ChatMessageUser(content=[*images, ContentText(text=QUESTION)])], target="yes")

    samples = [build_sample(path) for path in sorted(Path(directory, "variants").iterdir())]
    return Task(dataset=samples, solver=generate(), scorer=includes())
