"""Speed beside the peers, on the same cores in the same run. Close other programs first."""

import sys
from pathlib import Path

import numpy as np
import peers
import soundfile
from harness import PAPER, PAPER_SETTINGS, ROOT, drain, heading, made_speech, main, row, run, scene_file, seconds

import bltools
from bltools.geometry.presets import PRESETS
from bltools.storage.audio import audio_files

MINUTES = 60
BANDS = [0.31, 0.33, 0.36, 0.39, 0.42, 0.46, 0.5]  # 0.8 s at 125 Hz in the largest room


def speech(options):
    options.speech = options.speech or made_speech(Path("speech"))
    return options.speech


def paper(options):
    run(f"bl rir {PAPER} --records 2")  # fills numba's cache
    made = bltools.rir(PAPER, records=1, seed=1)
    first = peers.layout(made, 0)
    images = peers.pyroom(*first, 44100).sources[0].images.shape[1]
    theirs = 1000 * seconds(lambda: peers.pyroom(*first, 44100), repeats=21)
    ours = peers.image_count(first[0], first[2], first[3].mean(axis=1), 0.5 * 343)
    heading("The paper scene", "simulator", "images", "ms a source", "against pyroomacoustics", "peak MB")
    for records in (48, 4800, 48000):
        time, peak = run(f"bl rir {PAPER} --records {records}")
        row(f"`bl rir`, {records:,} records", f"{ours:,}", 1000 * time / records, theirs * records / time / 1000, peak)
    time = seconds(lambda: drain(bltools.rir(PAPER, records=1000)))
    row("`bltools.rir`, 1,000 records", f"{ours:,}", time, theirs / time, "")
    row("pyroomacoustics", f"{images:,}", theirs, 1, "")
    for name, peer in (("torchrir", peers.torchrir), ("rir-generator", peers.rir_generator)):
        time = 1000 * seconds(lambda peer=peer: peer(*first, 44100), repeats=2 if name == "torchrir" else 1)
        row(name, f"{images if name == 'torchrir' else ours:,}", time, theirs / time, "")


def rooms(options):
    heading(
        "A new room in every record, 16 kHz", "scene", "records", "`bl rir`, ms a source", "pyroomacoustics", "ratio"
    )
    cases = [(2, None, 4800), (4, None, 4800), (32, None, 1200), (4, BANDS, 1200)]
    for (count, bands, records), (low, high) in [(case, (4, 10)) for case in cases] + [(cases[0], (2.5, 4))]:
        size = {"min": [4, 4, low], "max": [10, 10, high]}
        room = {"size": size, "absorption": bands} if bands else {"size": size, "rt60": {"min": 0.3, "max": 0.8}}
        scene = {"room": room, "array": {"circle": {"count": count, "radius": 0.1}}, "seed": 1}
        made = bltools.rir(scene, records=records)
        assert np.isinf(made.labels["tail_start"]).all(), "not every image is exact"
        # The peer gets rooms of every cost, evenly, since it has time for only a few.
        cost = made.labels["rt60"] ** 3 / made.labels["room_size"].prod(axis=1)
        sample = np.argsort(cost)[(np.arange(20) * 2 + 1) * records // 40]
        theirs = np.mean(
            [
                seconds(lambda k=k, made=made, bands=bands: peers.pyroom(*peers.layout(made, k), 16000, bands))
                for k in sample
            ]
        )
        ours = run(f"bl rir {scene_file(scene)} --records {records}")[0] / records
        row(
            f"{count} microphones, {low} to {high} m high" + ", octave bands" * bool(bands),
            records,
            1000 * ours,
            1000 * theirs,
            theirs / ours,
        )


def small_room(options):
    heading("Long reverberation in a small room", "scene", "ms a source", "against the paper scene")
    base = run(f"bl rir {PAPER} --records 2400")[0] / 2400
    for rate in (16000, 44100):
        room, array = ({"size": [3, 3, 2.5], "rt60": 2}, {"circle": {"count": 6, "radius": 0.04, "center": True}})
        time = run(f"bl rir {scene_file({'sample_rate': rate, 'room': room, 'array': array})} --records 1200")[0] / 1200
        row(f"3 × 3 × 2.5 m, 2 s, 7 microphones, {rate} Hz", 1000 * time, time / base)


def pipeline(options):
    folder = speech(options)
    files = [folder / name for name in audio_files(folder)]
    made = bltools.rir(PAPER, records=25, seed=1)
    theirs = 1000 * seconds(lambda: peers.pyroom_pipeline(made, files)) / 25
    heading("rir | mix | augment | baseline | score", "how", "records", "ms a record", "against the script", "peak MB")
    line = f"bl mix --signals {folder} --samples 1024 | bl augment --snr 10 | bl baseline | bl score"
    run(f"bl rir {PAPER} --records 2 | {line}")
    for records in (240, 2400):
        time, peak = run(f"bl rir {PAPER} --records {records} | {line}")
        row("shell", records, 1000 * time / records, theirs * records / time / 1000, peak)

    def in_python():
        clips = bltools.mix(bltools.rir(PAPER, records=2400), signals=folder, samples=1024)
        bltools.score(bltools.baseline(bltools.augment(clips, snr=10)))

    time = 1000 * seconds(in_python) / 2400
    row("Python", 2400, time, theirs / time, "")
    row("pyroomacoustics script", 25, theirs, 1, "")


def classical(options):
    clips = bltools.mix(bltools.rir(PAPER, records=100, seed=1), signals="bsar", samples=1024, per_rir=100, seed=1)
    bltools.augment(clips, snr=10, seed=1).save("frames.h5")
    frames = bltools.load("frames.h5")
    heading("Single frames at the paper's settings, in batches", "method", "ms a frame", "pyroomacoustics", "ratio")
    for method in peers.DOA:
        ours = seconds(lambda m=method: bltools.baseline(frames, method=m, **PAPER_SETTINGS).rows(), 3) / len(frames)
        locate, some = (peers.pyroom_doa(method, frames.header.mics, 44100, 1024, (100, 4000)), frames.array()[:60])
        theirs = seconds(lambda locate=locate, some=some: list(map(locate, some))) / 60
        row(method, f"{1000 * ours:.3f}", 1000 * theirs, theirs / ours)


def recording(options):
    scene = {"room": {"size": [7, 10, 3.7], "rt60": 0.5}, "array": {"preset": "uma8"}}
    minute = bltools.augment(bltools.mix(bltools.rir(scene, records=1), signals="bsar", duration=60), snr=15).array()[0]
    with soundfile.SoundFile("long.wav", "w", 16000, 7) as file:
        for _ in range(MINUTES):
            file.write(minute.T * 4)
    windows = MINUTES * 60 / 0.256
    locate = peers.pyroom_doa("normmusic", PRESETS["uma8"].mics, 16000, 256, (100, 7000))
    theirs = seconds(lambda: [locate(minute[:, 4096 * k : 4096 * (k + 1)]) for k in range(100)]) / 100
    heading(
        f"{MINUTES} minutes of 7 channels, 256 ms windows",
        "command",
        "ms a window",
        "against pyroomacoustics",
        "peak MB",
    )
    for command in ("infer", "baseline", "baseline --method normmusic"):
        time, peak = run(f"bl {command} long.wav --array uma8 --window 0.256 --format csv")
        row(f"`bl {command}`", 1000 * time / windows, theirs * windows / time, peak)
    row("pyroomacoustics NormMUSIC", 1000 * theirs, 1, "")


def moving(options):
    heading("A walk of 10 s, with a response every 0.1 s", "microphones", "how", "walks", "s a walk", "ratio")
    for count in (4, 12):
        array, sources = {"circle": {"count": count, "radius": 0.06}}, {"path": "random", "margin": 0.5}
        scene = {"room": {"size": [7, 6, 3], "rt60": 0.5}, "array": array, "sources": sources, "seed": 1}
        first = bltools.rir(scene, records=1)
        drain(bltools.mix(first, signals="noise"))
        theirs = seconds(lambda first=first: peers.pyroom_walk(first, 16000))
        row(count, "pyroomacoustics", 1, theirs, 1)
        for records in (1, 20):
            line = f"bl rir {scene_file(scene)} --records {records} | bl mix --signals noise"
            called = seconds(lambda n=records, s=scene: drain(bltools.mix(bltools.rir(s, records=n), signals="noise")))
            for how, time in (("Python", called), ("shell", run(line)[0])):
                row(count, how, records, time / records, theirs * records / time)


def network(options):
    import torch

    sys.path.append(str(ROOT / "tests"))
    import literal

    from bltools.models.beamlearning import BeamLearning

    net = BeamLearning(PRESETS["uma8"].mics, 44100, size="paper", frame=1024, classes=None, elevation=False)
    forms, frames = (net, lambda x: literal.beamlearning(net, x)), torch.randn(16, 7, 1024)
    heading("The paper's BeamLearning: ms a frame, which lasts 23", "job", "ours", "literal", "ratio")

    def compare(job, count, work, repeats):
        ours, theirs = (1000 * seconds(lambda form=form: work(form), repeats) / count for form in forms)
        row(job, ours, theirs, theirs / ours)

    compare("training, 16 at a time", 16, lambda form: form(frames).square().sum().backward(), 3)
    net.eval()
    compare("the same in float32", 16, lambda form: form(frames).square().sum().backward(), 3)
    net.freeze()
    with torch.inference_mode():
        compare("inference, one at a time", 1, lambda form: form(frames[:1]), 61)
        compare(
            "inference, 16 at a time",
            16,
            lambda form: [form(x) for x in frames.split(net.frames_at_once if form is net else 16)],
            3,
        )


if __name__ == "__main__":
    main(
        [paper, rooms, small_room, pipeline, classical, recording, moving, network],
        __doc__,
        speech="a folder of speech; default: made up",
    )
