"""The log output of `--verbose`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from judgekit.cli.terminal import print_to_stderr


class _StderrHandler(logging.Handler):
    """Write each record as one line, without the control characters that users' or judges' text may contain."""

    def emit(self, record: logging.LogRecord) -> None:
        print_to_stderr(self.format(record))


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Send the `judgekit` logger's records of every level to stderr for the duration of the block.

    Other libraries' loggers stay off, because the HTTP clients log request headers, which contain API keys.
    """
    logger, handler = logging.getLogger("judgekit"), _StderrHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
        logger.removeHandler(handler)
