import pytest

from gridstation.toolchains.project import ProjectFiles
from gridstation.toolchains.table import commands_of


@pytest.fixture
def make_project(tmp_path):
    """Writes the files and takes them all as tracked, which spares each test a repository."""

    def make(files, folder="app"):
        root = tmp_path / folder
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            if name in ("gradlew", "mvnw") and content:
                (root / name).chmod(0o755)
        return ProjectFiles(root, files)

    return make


@pytest.fixture
def found(make_project):
    return lambda files: commands_of(make_project(files))
