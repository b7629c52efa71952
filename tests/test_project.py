"""The package's structure, and the examples in its docs."""

import ast
import graphlib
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
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("bltools/**/*.py")}
    graph = {}
    for module, path in paths.items():
        nodes = list(ast.walk(ast.parse(path.read_text())))
        names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        graph[module], layer = names & paths.keys(), path.parent.name
        above = LAYERS[: LAYERS.index(layer)] if layer in LAYERS else [] if path.stem.startswith("__") else LAYERS
        assert not {name.split(".")[1] for name in graph[module]} & set(above), path
        assert layer == "cli" or not {"typer", "rich"} & {name.split(".")[0] for name in names}, path
        assert layer == "storage" or "h5py" not in names, path
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(paths)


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


def test_the_commands_in_the_readme_and_the_docs_run(stored, forked):
    shutil.copy(stored / "room.yaml", "room.yaml")
    shutil.copytree(ROOT / "examples", "examples")
    for path in map(Path, ("examples/room.yaml", "examples/meeting.yaml")):
        path.write_text(path.read_text().replace("records: 2000", "records: 20").replace("duration: 16", "duration: 2"))
    for speaker in range(4):
        write_audio(f"speech/{speaker}/a.wav", hiss(seed=speaker))
    write_audio("meeting.wav", plane_wave(PRESETS["respeaker-usb"].mics, 30))
    for name, azimuth in {"front": 0, "left": 90, "takes/a": 40, "responses/a": 40}.items():
        write_audio(f"{name}.wav", plane_wave(PRESETS["uma8"].mics, azimuth))
    for folder in ("takes", "responses"):
        Path(folder, "truth.csv").write_text("file,azimuth\na.wav,40\n")
    Path("mine.py").write_text(blocks("docs/python.md", 'python title="mine.py"')[0])

    pages = ["README.md", "docs/commands.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
    lines = [line for page in dict.fromkeys(pages) for block in blocks(page, "sh") for line in block.splitlines()]
    script = "\n".join(line.split("#")[0] for line in lines if line.startswith("bl "))
    script = re.sub(r"(bl mix --signals speech/) +\n", r"\1 -o data.h5\n", script)  # as on a terminal
    script = re.sub(r"(?m)^bl train .*", r"\g<0> --steps 1", re.sub(r"--steps \d+", "--steps 1", script))
    result = shell(f"set -e; exec > /dev/null\n{script}", forked)
    assert result.returncode == 0, result.stderr
    exec("".join(blocks("docs/python.md", "python")), {})
    assert bltools.info("clips.h5")["records"] == 50 and Path("meeting.png").exists()


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / (target or page.name)
            assert path.exists(), (page, target)
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
            assert not anchor or anchor in [h.lower().replace(" ", "-") for h in headings], (page, anchor)
