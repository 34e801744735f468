"""The studio: a local web application for editing characters, running judges and reading results."""

import threading
from collections.abc import Callable
from pathlib import Path

from judgekit.api.experiments import AnyPath
from judgekit.records.errors import make_input_error
from judgekit.store.location import resolve_store_directory


def open_studio(
    folder: AnyPath = ".",
    *,
    port: int = 0,
    browser: bool = True,
    on_ready: Callable[[str], None] = print,
    runs: AnyPath | None = None,
) -> None:
    """Serve the studio for the characters in `folder` on the loopback interface, until Ctrl-C.

    `port` 0 selects a free port. Once the server is listening, `on_ready` is called with its URL, which is also opened
    if `browser` is true. `runs` is the store directory, by default the nearest at or above `folder`. Raises
    `InputError` if `folder` is a file.
    """
    import webbrowser

    from judgekit.report.loopback_server import serve_app
    from judgekit.studio.app import create_studio_app

    def handle_ready(url: str) -> None:
        on_ready(url)
        if browser:  # with some browsers, `webbrowser.open` blocks until the window is closed
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    root_directory = Path(folder).resolve()
    if root_directory.is_file():
        raise make_input_error("is a file, but the studio opens a folder", Path(folder))
    root_directory.mkdir(parents=True, exist_ok=True)
    serve_app(
        create_studio_app(root_directory, resolve_store_directory(runs or None, root_directory).resolve()),
        handle_ready,
        port,
    )
