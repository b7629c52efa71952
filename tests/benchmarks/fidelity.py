"""How true the simulator and the classical methods are, against independent references."""

import sys

import numpy as np
import peers
from harness import PAPER, PAPER_SETTINGS, PAPER_SNRS, ROOT, heading, main, row
from pyroomacoustics.experimental import measure_rt60

import bltools

sys.path.append(str(ROOT / "tests"))
from support import apart, error_db, image_spectrum, spectrum_at

KINDS = {
    "ordinary": ([3, 3, 2.4], [10, 10, 4]),
    "corridor": ([12, 1.8, 2.4], [30, 3, 3.2]),
    "low hall": ([10, 10, 2.4], [25, 25, 3.2]),
}
ARRAY = {"circle": {"count": 4, "radius": 0.05}}


def reverberation(options):
    """200 rooms: half of them ordinary, a quarter corridors and a quarter low halls."""
    kinds = np.array(["ordinary", "corridor", "ordinary", "low hall"])
    rooms = [
        {"size": dict(zip(("min", "max"), KINDS[k], strict=True)), "rt60": {"min": 0.2, "max": 1.2}} for k in kinds
    ]

    def median_t30(responses):
        return np.median([measure_rt60(h, 16000, decay_db=30) for h in responses.reshape(-1, responses.shape[-1])])

    made = bltools.rir({"room": rooms, "array": ARRAY}, records=200, seed=11)
    drawn = np.array([median_t30(record) for record in made.array()])
    fixed = np.array(
        [
            median_t30(
                bltools.rir(
                    {"room": {"size": size.tolist(), "rt60": rt60}, "array": ARRAY}, records=16, seed=12
                ).array()
            )
            for size, rt60 in zip(made.labels["room_size"], made.labels["rt60"], strict=True)
        ]
    )
    heading("Per cent of 200 rooms whose T30 is within 5% of the request", "scene", "all", *KINDS)
    for name, measured in (("a new room in every record", drawn), ("each room fixed, 16 records", fixed)):
        hits = 100.0 * (abs(measured / made.labels["rt60"] - 1) <= 0.05)
        row(name, hits.mean(), *(hits[kinds[made.labels["room"]] == kind].mean() for kind in KINDS))


def responses(options):
    heading(
        "The paper scene against a float64 image sum, up to 0.4 of the sample rate",
        "sample rate",
        "filter",
        "error, dB",
    )
    for rate, delay in ((16000, "sinc"), (44100, "sinc"), (44100, "lagrange")):
        room, array = {"size": [7, 10, 3.7], "rt60": 0.5}, {"mics": [[0, 0, 0]], "position": [4, 6, 1.5]}
        simulation = {"highpass": 0, "fractional_delay": delay}
        made = bltools.rir(
            {"sample_rate": rate, "room": room, "array": array, "simulation": simulation}, records=1, seed=1
        )
        hertz, walls = (np.linspace(20, 0.4 * rate, 400), np.full((3, 2), np.sqrt(1 - made.labels["absorption"][0])))
        exact = image_spectrum(room["size"], made.labels["source_position"][0, 0], array["position"], walls, 0.5, hertz)
        row(rate, delay, error_db(spectrum_at(made.array()[0, 0, 0], hertz, rate), exact))


def agreement(options):
    clean = bltools.mix(bltools.rir(PAPER, records=100, seed=1), signals=options.speech or "bsar", samples=1024, seed=1)
    frames = bltools.augment(clean, snr=PAPER_SNRS + ",inf", seed=1)
    heading("Per cent of 700 frames within a degree of pyroomacoustics", "method", "--search horizon", "--search auto")
    for method in peers.DOA:
        theirs = list(map(peers.pyroom_doa(method, frames.header.mics, 44100, 1024, (100, 4000)), frames.array()))
        ours = [bltools.baseline(frames, method=method, **PAPER_SETTINGS | {"search": s}) for s in ("horizon", "auto")]
        row(method, *(100 * np.mean(apart(p.rows().estimates["azimuth"][:, 0], theirs) <= 1.001) for p in ours))


if __name__ == "__main__":
    main([reverberation, responses, agreement], __doc__, speech="a folder of speech; default: bsar")
