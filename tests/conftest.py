import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test runs in its own empty folder, and touches nothing of the user's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setenv("TSAN_OPTIONS", f"suppressions={Path(__file__).with_name('tsan.supp')}")
    for variable in ("DEBUGINFOD_URLS", "NO_COLOR", "COLUMNS", "DISPLAY", "WAYLAND_DISPLAY", "BROWSER"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def public(monkeypatch):
    """Moves to a folder that any user can read, with a copy of Sonde in it."""
    from support import SONDE
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        monkeypatch.chdir(name)
        for file in (SONDE, *SONDE.parent.glob("sonde-*.so")):
            shutil.copy(file, name)
        yield Path(name)
