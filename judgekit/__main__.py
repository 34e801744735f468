"""The entry point of `python -m judgekit`."""

from judgekit.cli.main import main

main()
