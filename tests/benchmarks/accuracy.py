"""Errors of the built-in model beside the classical methods. Needs real sound: docs/accuracy.md gives the folders."""

import itertools
from pathlib import Path

import numpy as np
import peers
from harness import PAPER, PAPER_SETTINGS, PAPER_SNRS, heading, main, row

import bltools
from bltools.chance import Draws
from bltools.geometry.ambiguity import Ambiguity
from bltools.scoring.matching import match
from bltools.signals.ambience import KINDS, Ambience
from bltools.storage.files import Records
from bltools.storage.hdf5 import Bulk

BANDS = [(100, 4000), (300, 3000), (300, 5000), (100, 7000), (300, 7000), (1000, 7000)]
ARRAYS = {
    "pair, 10 cm": {"line": {"count": 2, "spacing": 0.1}},
    "line of 4, 24 cm": {"line": {"count": 4, "spacing": 0.08}},
    "respeaker-usb": {"preset": "respeaker-usb"},
    "uma8": {"preset": "uma8"},
    "ami": {"preset": "ami"},
    "tetrahedron, 8 cm": {"mics": (0.028 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])).tolist()},
}
ROOMS = 120


def in_memory(records):
    audio = records.array()
    return Records(records.header, records.labels, Bulk(audio.shape, lambda: iter([audio])))


def errors(predictions):
    rows = predictions.rows()
    found = match(Ambiguity(predictions.header.mics), rows.labels, rows.estimates).azimuth[:, 0]
    return np.nan_to_num(found, nan=180), rows.estimates["confidence"][:, 0]


def by_snr(clips, values):
    return np.array([values[clips.labels["snr"] == snr].mean() for snr in np.unique(clips.labels["snr"])])


def best_classical(clips, sizes):
    """At each SNR, the least mean error of any method, band and STFT, chosen on these very clips."""
    ambiguity = Ambiguity(clips.header.mics)
    searches = ["horizon"] if ambiguity.is_line or ambiguity.is_flat else ["horizon", "sphere"]
    settings = itertools.product(peers.DOA, BANDS, sizes, searches)
    tried = (bltools.baseline(clips, method=m, band=b, nfft=n, search=s) for m, b, n, s in settings)
    return np.min([by_snr(clips, errors(predictions)[0]) for predictions in tried], axis=0)


def kept(options, name, make):
    """Test sets and classical results take most of the time, and do not depend on the model."""
    folder = options.cache or Path()
    folder.mkdir(exist_ok=True)
    clips, best = folder / f"{name}.h5", folder / f"{name}.npy"
    if not best.exists():
        made, sizes = make()
        made.save(clips)
        np.save(best, best_classical(in_memory(bltools.load(clips)), sizes))
    return bltools.load(clips), np.load(best)


def built_in(options, clips):
    return errors(bltools.infer(clips, model=options.model or "builtin"))


def calibration_error(error, confidence):
    """The expected calibration error, over ten equal bins."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    return abs(np.bincount(bins, (error <= 10) - confidence)).sum() / len(error)


def paper_frames(options, snr, records):
    clips = bltools.mix(
        bltools.rir(PAPER, records=records, seed=101),
        signals=options.data / "signals/test/speech",
        samples=1024,
        seed=102,
    )
    return bltools.augment(clips, snr=snr, seed=103)


def frames(options):
    clips, best = kept(options, "frames", lambda: (paper_frames(options, PAPER_SNRS, 1000), (128, 256, 512, 1024)))
    error, confidence = built_in(options, clips)
    ours = by_snr(clips, error)
    heading("Single frames of the paper scene: mean error by SNR", "method", *PAPER_SNRS.split(","), "margin")
    for method in peers.DOA:
        theirs = by_snr(clips, errors(bltools.baseline(clips, method=method, **PAPER_SETTINGS))[0])
        row(f"{method}, the paper's settings", *theirs, np.exp(np.log(theirs / ours).mean()))
    row("best classical", *best, np.exp(np.log(best / ours).mean()))
    row("built-in", *ours, "")
    print(f"\nExpected calibration error: {calibration_error(error, confidence):.3f}")


def pyroom_responses(options, array):
    """Our layouts, with the responses of pyroomacoustics."""
    room = {"size": {"min": [4, 4, 2.6], "max": [10, 10, 4]}, "rt60": {"min": 0.3, "max": 0.9}, "method": "eyring"}
    sources = {"distance": {"min": 1, "max": 3}, "elevation": {"min": -10, "max": 20}, "margin": 0.3}
    made = bltools.rir(
        {"room": room, "array": ARRAYS[array], "sources": sources}, records=ROOMS, seed=201 + list(ARRAYS).index(array)
    )
    path = (options.cache or Path()) / f"responses {array}.npy"
    if not path.exists():
        found = [peers.pyroom(*peers.layout(made, k), 16000).rir for k in range(ROOMS)]
        np.save(path, np.float32([[[np.pad(h[0], (0, 16000))[:16000] for h in mics]] for mics in found]))
    responses = np.load(path)
    return Records(made.header, made.labels, Bulk(responses.shape, lambda: iter([responses])))


def windows(options):
    results = {}
    for sound, array in itertools.product(("speech", "dog", "siren", "music"), ARRAYS):

        def make(sound=sound, array=array):
            signals, copies = options.data / "signals/test" / sound, 2 if sound == "speech" else 1
            clips = bltools.mix(
                pyroom_responses(options, array), signals=signals, samples=4096, per_rir=copies, seed=202
            )
            return bltools.augment(clips, snr="0,10,20", seed=203), (256, 512, 1024)

        clips, best = kept(options, f"{sound} {array}", make)
        error, confidence = built_in(options, clips)
        results[sound, array] = by_snr(clips, error), best, error, confidence

    def show(name, keys):
        ours, best = (np.mean([results[key][k] for key in keys], axis=0) for k in (0, 1))
        calibration = calibration_error(*(np.concatenate([results[key][k] for key in keys]) for k in (2, 3)))
        row(
            name,
            *(f"{a:.1f} / {b:.1f}" for a, b in zip(ours, best, strict=True)),
            ours.mean() / best.mean(),
            f"{calibration:.3f}",
        )

    heading(
        "256 ms windows in pyroomacoustics rooms: built-in / best classical",
        "set",
        "0 dB",
        "10 dB",
        "20 dB",
        "ratio",
        "ECE",
    )
    for array in ARRAYS:
        show(f"speech, {array}", [("speech", array)])
    for sound in ("speech", "dog", "siren", "music"):
        show(f"{sound}, all six arrays", [(sound, array) for array in ARRAYS])


def measured_sets(options):
    """For each set, its clips from each array."""
    folder = options.data / "measured"
    for name in ("respeaker_one_source", "leuven_line5"):
        yield name, [lambda name=name: bltools.import_(folder / name, duration=0.256, rate=16000)]
    milan, parts = folder / "milan_line32_rirs", []
    mics, lines = (
        np.loadtxt(milan / "mics.csv", delimiter=",", skiprows=1),
        (milan / "truth_subarrays.csv").read_text().split(),
    )
    for first in range(0, 32, 8):

        def make(first=first):
            Path("part.csv").write_text("\n".join([lines[0], *(x for x in lines if x.split(",")[1] == str(first))]))
            responses = bltools.import_(
                milan, truth="part.csv", array=mics[:8], channels=range(first, first + 8), kind="rirs"
            )
            return bltools.mix(
                responses, signals=options.data / "signals/test/speech", samples=4096, per_rir=10, seed=301
            )

        parts.append(make)
    yield "milan_line32_rirs", parts


def joined(parts):
    labels = {name: np.concatenate([part.labels[name] for part in parts]) for name in parts[0].labels}
    audio = np.concatenate([part.array() for part in parts])
    labels["id"] = np.arange(len(audio))
    return Records(parts[0].header, labels, Bulk(audio.shape, lambda: iter([audio])))


def measured(options):
    heading("Real arrays, 256 ms windows: built-in / best classical", "set", "windows", "as recorded", "noise at 0 dB")
    for name, parts in measured_sets(options):

        def make(parts=parts):
            return bltools.augment(joined([part() for part in parts]), snr="0,inf", seed=302), (256, 512, 1024)

        clips, best = kept(options, name, make)
        ours = by_snr(clips, built_in(options, clips)[0])
        row(name, len(clips) // 2, *(f"{ours[k]:.1f} / {best[k]:.1f}" for k in (1, 0)))


def sourceless(options):
    heading("Per cent of sourceless 250 ms windows that get an estimate", "array", *KINDS)
    for name, array in ARRAYS.items():
        mics, shares = bltools.rir({"room": {"rt60": 0}, "array": array}, records=1).header.mics, []
        for kind in KINDS:
            make, _ = Ambience(kind).plan(mics, 16000, 4000, Draws(401, np.arange(200)), np.full(200, "test"))
            found = bltools.infer(
                np.hstack([make(k) for k in range(200)]), rate=16000, array=mics, model=options.model or "builtin"
            )
            shares.append(100 * np.isfinite(found.rows().estimates["azimuth"]).mean())
        row(name, *shares)


if __name__ == "__main__":
    folders = {
        "data": "holds signals/ and measured/",
        "cache": "keeps test sets between runs",
        "model": "default: builtin",
    }
    main([frames, windows, measured, sourceless], __doc__, **folders)
