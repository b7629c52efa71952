import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from support import DISC, ROOM, ROOT, scene

import bltools

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def outside_data():
    """Real recordings, which are not part of the project."""
    folder = os.environ.get("BLTOOLS_DATA")
    if not folder:
        pytest.skip("set BLTOOLS_DATA to test on real recordings")
    return Path(folder)


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """A folder with a scene, its responses and clips of noise, and a briefly trained model."""
    folder = tmp_path_factory.mktemp("stored")
    (folder / "room.yaml").write_text(
        "records: 200\nroom: {size: [6, 5, 3], rt60: 0.2}\n"
        "array: {circle: {count: 6, radius: 0.04, center: true}, position: [3, 2.4, 1.4]}\n"
    )
    bltools.rir(folder / "room.yaml", seed=1).save(folder / "rirs.h5")
    bltools.mix(folder / "rirs.h5", signals="noise", samples=1024, seed=1).save(folder / "clips.h5")
    bltools.train(folder / "clips.h5", steps=120, seed=1, output=folder / "model.h5")
    return folder


@pytest.fixture(scope="session")
def forked():
    """A command that stands for `bl` and starts at once."""
    with tempfile.TemporaryDirectory() as folder:
        script, address = str(ROOT / "tests/forked.py"), f"{folder}/socket"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, script, "serve", address], **pipes) as server:
            assert server.stdout.readline() == b"ready\n"
            yield [sys.executable, "-S", script, address]
            server.terminate()


@pytest.fixture
def rirs():
    return bltools.rir(scene(ROOM, DISC), records=20, seed=1)


@pytest.fixture
def copies(in_empty_folder, stored):
    for path in stored.iterdir():
        shutil.copy(path, path.name)
