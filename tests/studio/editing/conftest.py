import io
import tomllib
from contextlib import contextmanager

import pytest

from judgekit import InputError
from judgekit.studio.editing.project_cache import compute_project_version
from judgekit.studio.editing.project_view import read_project_view
from judgekit.studio.editing.projects import find_projects
from judgekit.studio.editing.transaction import edit_project
from judgekit.studio.editing.views import UploadedFile


class EditorHarness:
    """Applies edits to the workspace's synthetic character and inspects the result."""

    def __init__(self, workspace):
        self.workspace, self.directory = workspace, workspace.directory.resolve()
        (self.project,) = find_projects(self.directory)

    @property
    def project_view(self):
        return read_project_view(self.project)

    @property
    def toml_text(self):
        return self.project.character_path.read_text(encoding="utf-8")

    @property
    def toml_data(self):
        return tomllib.loads(self.toml_text)

    @property
    def variant_names(self):
        return [variant.name for variant in self.project_view.variants]

    def read_files(self):
        return {path: path.read_bytes() for path in self.directory.rglob("*") if path.is_file()}

    def apply_edit(self, action, *arguments, **options):
        with edit_project(self.project, compute_project_version(self.project)) as transaction:
            result = action(transaction, *arguments, **options)
        self.undo_record = transaction.undo_record
        return result

    @contextmanager
    def assert_rejected(self, message):
        original_files = self.read_files()
        with pytest.raises(InputError, match=message):
            yield
        assert self.read_files() == original_files

    @staticmethod
    def make_upload(name, image):
        image.save(buffer := io.BytesIO(), "PNG")
        return UploadedFile(name, buffer.getvalue())


@pytest.fixture
def editor(workspace):
    return EditorHarness(workspace)
