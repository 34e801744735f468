import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.shared import REPOSITORY_ROOT


@pytest.mark.model
def test_wheel_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("judgekit", "protocols"):
        shutil.copytree(REPOSITORY_ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY_ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
        packed = set(wheel.namelist())
    files = (path for path in (REPOSITORY_ROOT / "judgekit").rglob("*.*") if path.suffix != ".pyc")
    assert {path.relative_to(REPOSITORY_ROOT).as_posix() for path in files} <= packed

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment, text=True)

    assert str(site) in run_python(
        "-c", "from judgekit.engine.controls import EXAMPLES_DIRECTORY; print(EXAMPLES_DIRECTORY)"
    )
    run_python("-m", "judgekit", "init", "x")
    output = run_python("-m", "judgekit", "run", "x/protocol.toml")
    assert "wren-0001: valid" in output and "likeness check" in output
    assert (tmp_path / "runs/wren-0001/report.html").exists()
