"""The studio's ASGI application and its routes."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from judgekit.api.rating import create_run_rating_app
from judgekit.report.rendering import ASSETS_DIRECTORY
from judgekit.studio.pages import check, control_images, home, images, judges, ledgers, parts, rating, results, variants
from judgekit.studio.request_context import handle_not_found
from judgekit.studio.state import StudioState

MAX_UPLOAD_BYTES = 1_000_000_000  # per request; equal to the size limit of a layered file
# `mimetypes` reads the Windows registry, where these can be text/plain. Browsers refuse such scripts and stylesheets.
_STATIC_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_studio_app(root_directory: Path, store_directory: Path) -> Starlette:
    """Create the application for the characters under `root_directory`."""
    for suffix, media_type in _STATIC_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    studio = StudioState(root_directory, store_directory)
    rating_app = create_run_rating_app(return_url=rating.build_results_url, runs=store_directory)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with rating_app.router.lifespan_context(rating_app):  # Starlette skips a mounted app's lifespan
            yield
        await run_in_threadpool(studio.close)

    route_tables = [page.routes for page in (parts, variants, control_images, judges, results, rating, ledgers, images)]
    app = Starlette(
        routes=[
            *home.routes,
            *check.routes,
            rating.mount_rating_app(rating_app, studio),
            *(route for routes in route_tables for route in routes),
            Mount("/assets", StaticFiles(directory=Path(__file__).with_name("assets"))),
            Mount("/shared", StaticFiles(directory=ASSETS_DIRECTORY)),
        ],
        exception_handlers={404: handle_not_found},
        lifespan=lifespan,
        max_body_size=MAX_UPLOAD_BYTES,
    )
    app.state.studio = studio
    return app
