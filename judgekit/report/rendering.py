"""Template rendering to self-contained pages, whose Content-Security-Policy allows only their inlined assets."""

import base64
import hashlib
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, override

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup

from judgekit.report import display_labels

ASSETS_DIRECTORY = Path(__file__).with_name("assets")
_TEMPLATES_DIRECTORY = Path(__file__).with_name("templates")


class InlineAsset(NamedTuple):
    """CSS or JavaScript source to embed in a page."""

    text: Markup
    csp_source: Markup  # the Content-Security-Policy hash source that allows exactly `text`


def render_page(template_name: str, **context: object) -> bytes:
    """Render a template that extends base.html.j2, and return the page as UTF-8."""
    # Chunks are encoded separately: in a joined str, one non-Latin-1 character would double the memory of all images.
    return b"".join(
        chunk.encode(errors="replace")
        for chunk in get_template_environment().get_template(template_name).generate(context)
    )


def to_data_url(image: bytes, image_format: str = "jpeg") -> Markup:
    """Return a base64 data URL for the encoded `image`."""
    return Markup(f"data:image/{image_format};base64,{base64.b64encode(image).decode()}")


@cache
def compile_report_templates() -> None:
    """Compile the run report's templates in advance.

    Compiling takes as long as rendering a large run, and can overlap with waiting for judges.
    """
    for name in get_template_environment().list_templates(
        filter_func=lambda name: name.startswith(("report/", "base", "components", "ranking"))
    ):
        get_template_environment().get_template(name)


@lru_cache(maxsize=32)
def _inline_assets(*names: str, suffix: str = "") -> InlineAsset:
    """Concatenate the asset files `names` and `suffix`."""
    text = "\n".join((ASSETS_DIRECTORY / name).read_text(encoding="utf-8") for name in names) + suffix
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return InlineAsset(Markup(text), Markup(f"'sha256-{digest}'"))


@cache
def get_template_environment(*directories: Path) -> Environment:
    """Return the cached Jinja environment that searches `directories`, then the report's templates."""
    environment = Environment(
        loader=FileSystemLoader([*directories, _TEMPLATES_DIRECTORY]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_create_bytecode_cache(),
    )
    environment.globals.update(inline_assets=_inline_assets, display_labels=display_labels)
    environment.filters.update(display_labels.TEMPLATE_FILTERS)
    return environment


class _BestEffortBytecodeCache(FileSystemBytecodeCache):
    """A bytecode cache that ignores write errors."""

    @override
    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _create_bytecode_cache() -> FileSystemBytecodeCache | None:
    """Return a cache in the user's temporary directory, or None if there is no usable one.

    Without it, compiling the templates doubles the duration of `judgekit decide`.
    """
    with suppress(OSError, RuntimeError):
        return _BestEffortBytecodeCache(pattern="judgekit-%s.cache")
    return None
