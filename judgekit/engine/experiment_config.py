"""Loading of an experiment: its protocol, the character's artwork, and the variant recipes."""

from dataclasses import dataclass
from pathlib import Path

from judgekit.engine.options import RunOptions
from judgekit.judges.registry import get_provider
from judgekit.records.errors import ErrorCollector
from judgekit.spec.character import Character
from judgekit.spec.protocol import ProtocolConfig, read_protocol
from judgekit.variants.artwork import Artwork, load_artwork
from judgekit.variants.recipes import Recipe, build_recipes


@dataclass(frozen=True)
class ExperimentConfig:
    """A loaded protocol with its character's artwork and variant recipes."""

    protocol: ProtocolConfig
    artwork: Artwork
    recipes: list[Recipe]

    @property
    def character(self) -> Character:
        """Return the character that the artwork belongs to."""
        return self.artwork.character

    @property
    def errors(self) -> ErrorCollector:
        """Return the collector of validation errors, which lets them all be reported at once."""
        return self.protocol.location.errors

    def require_model_judges(self, command: str) -> None:
        """Record an error for each human judge, since the adaptive `command` cannot wait for one."""
        for judge_config in self.protocol.seats:
            if get_provider(judge_config).is_person:
                self.protocol.location.child("judges").add_error(
                    f"`{command}` picks each picture from the last answer, so it cannot wait for {judge_config.name}. "
                    "Choose model judges with --judge."
                )


def read_experiment_config(path: Path, options: RunOptions, *, require_credentials: bool = True) -> ExperimentConfig:
    """Load the protocol file at `path`, with the character and judges that `options` override."""
    return build_experiment_config(
        *read_protocol(path, ErrorCollector(), options.character_path, options.judges),
        require_credentials=require_credentials,
    )


def build_experiment_config(
    protocol: ProtocolConfig, character: Character | None, *, require_credentials: bool = True
) -> ExperimentConfig:
    """Load the artwork and build the recipes. Raises InputError if the artwork cannot be loaded.

    Pass `require_credentials=False` if no judge will be called, so that no API key is needed.
    """
    for judge_config in protocol.seats:
        if require_credentials and (message := get_provider(judge_config).missing(judge_config)):
            protocol.location.child("judges").add_error(message)
    artwork = load_artwork(character) if character else None
    if artwork is None:
        if character:
            build_recipes(character, None)
        protocol.location.errors.raise_if_any()
    assert artwork
    return ExperimentConfig(protocol, artwork, build_recipes(artwork.character, artwork.layers))
