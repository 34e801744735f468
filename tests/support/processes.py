"""Helpers that start `judgekit run` in a child process, which a test can kill or give a file size limit."""

import multiprocessing
import os
import resource
import signal
import sys

from judgekit.cli.main import main

# Preload the imports, so that a kill interrupts the run and not the interpreter's startup.
forkserver_context = multiprocessing.get_context("forkserver")
forkserver_context.set_forkserver_preload(
    [
        "anyio._backends._asyncio",
        "httpcore2",
        "anthropic",
        "openai",
        "sqlite_utils",
        "judgekit.judges.remote.judge",
        "judgekit.judges.remote.providers",
        "judgekit.providers.clients",
        "tests.support.processes",
        "genai_prices.data",
        "judgekit.cli.main",
        "judgekit.workflows.run",
        "judgekit.report.page",
        "tests.support.preload",
    ]
)


def execute_run_command(working_directory, environment, arguments, max_file_bytes):
    os.chdir(working_directory)
    os.environ.update(environment)
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    sys.argv = ["judgekit", "run", *arguments]
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main()


def start_run_process(workspace, *arguments, max_file_bytes=None, protocol="protocol.toml"):
    process_arguments = (workspace.directory.absolute(), workspace.server.env, [protocol, *arguments], max_file_bytes)
    process = forkserver_context.Process(target=execute_run_command, args=process_arguments)
    process.start()
    return process


def wait_for_exit_code(process):
    process.join(120)
    return process.exitcode
