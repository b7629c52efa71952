"""The package's structure, and the examples in its docs."""

import ast
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, hiss, plane_wave, shell, write_audio

import bltools
from bltools.acoustics.scene import ArraySpec, RoomSpec, Scene, Simulation, SourceSpec
from bltools.geometry.presets import PRESETS

LAYERS = ["cli", "stages", "models", "localize", "scoring", "signals", "acoustics", "storage", "geometry"]


def test_imports_run_one_way():
    for path in (ROOT / "bltools").glob("*/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        layer = path.parent.name
        used = {name.split(".")[1] for name in names if name.startswith("bltools.")}
        assert not used & set(LAYERS[: LAYERS.index(layer)]), path
        assert layer == "cli" or not {"typer", "rich"} & {name.split(".")[0] for name in names}, path
        assert layer == "storage" or "h5py" not in names, path


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_docs_name_every_key_and_preset():
    scenes, arrays = ((ROOT / "docs" / name).read_text() for name in ("scenes.md", "arrays.md"))
    keys = [key for section in (Scene, RoomSpec, ArraySpec, SourceSpec, Simulation) for key in section.model_fields]
    assert [key for key in keys if f"`{key}`" not in scenes and f"## {key}" not in scenes] == []
    assert [name for name in PRESETS if f"`{name}`" not in arrays] == []


def test_the_scene_in_the_docs():
    Path("scene.yaml").write_text(blocks("docs/scenes.md", "yaml")[0])
    assert bltools.rir("scene.yaml", records=4).labels["distance"].ravel().tolist() == pytest.approx([1, 2, 1, 2])


def test_the_commands_in_the_docs_run(stored):
    shutil.copy(stored / "room.yaml", "room.yaml")
    for speaker in range(4):
        write_audio(f"speech/{speaker}/a.wav", hiss(seed=speaker))
    write_audio("meeting.wav", plane_wave(PRESETS["respeaker-usb"].mics, 30))
    for name, azimuth in {"front": 0, "left": 90, "takes/a": 40, "responses/a": 40}.items():
        write_audio(f"{name}.wav", plane_wave(PRESETS["uma8"].mics, azimuth))
    for folder in ("takes", "responses"):
        Path(folder, "truth.csv").write_text("file,azimuth\na.wav,40\n")
    script = "".join(blocks("docs/commands.md", "sh") + blocks("docs/arrays.md", "sh"))
    result = shell("set -e\n" + re.sub(r"--(steps|max-time) \d+", "--steps 1", script))
    assert result.returncode == 0, result.stderr
    exec(blocks("docs/commands.md", "python")[0], {})
    assert bltools.info("clips.h5")["records"] == 50
