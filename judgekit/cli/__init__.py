"""The command line: parses arguments, calls `judgekit.api` and prints the result."""
