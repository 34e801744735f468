"""Wall time, CPU time and peak memory of a child process."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

JUDGEKIT_EXECUTABLE = Path(sys.executable).with_name("judgekit")


@dataclass
class ProcessMeasurement:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def measure_process(*command, cwd=None, env=None, expected_exit_codes=(0,)):
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=os.environ | (env or {}), stdout=stdout, stderr=stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0), stderr.seek(0)
        if process.returncode not in expected_exit_codes:
            sys.exit(f"{command} ended with {process.returncode}:\n{stdout.read()[-2000:]}{stderr.read()[-2000:]}")
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return ProcessMeasurement(seconds, usage.ru_utime + usage.ru_stime, peak, stdout.read())


def get_directory_size_mb(directory):
    return sum(path.stat().st_size for path in Path(directory).rglob("*") if path.is_file()) / 1e6
