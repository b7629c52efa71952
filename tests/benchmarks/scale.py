"""Start-up, refusals, a second core by each way of spreading work, and what a million records' labels take."""

import sys
from contextlib import ExitStack
from pathlib import Path

from harness import PAPER, ROOT, heading, made_speech, main, row, run, scene_file

import bltools

sys.path.append(str(ROOT / "tests"))

TORCHRUN = "torchrun --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"


def median(line, repeats=3):
    return sorted(run(line)[0] for _ in range(repeats))[repeats // 2]


def start(options):
    run(f"bl rir {PAPER} --records 1 | bl mix --signals noise --samples 1024 | tee one.h5 | bl baseline -o found.h5")
    heading("Start-up, with one record", "command", "seconds")
    lines = ["python -c 'import numpy, h5py'", "bl --help", "bl score found.h5", "bl baseline one.h5"]
    for line in [*lines, f"bl rir {PAPER} --records 1", "bl infer one.h5"]:
        row(line, median(line, 11))


def refusals(options):
    from test_limits import oversized

    heading("The slowest and the largest refusal", "command", "seconds", "peak MB")
    lines = ["bl " + call.replace("('", " ").replace("')", "") for call in oversized()]
    results = {line: run(f"! {line}") for line in lines}
    for which in (0, 1):
        line = max(results, key=lambda line, which=which: results[line][which])
        row(line, *results[line])


def spreading(options):
    from test_cluster import scheduler, worker

    speech = options.speech or made_speech(Path("speech"))
    chain = f"bl mix --signals {speech} --duration 0.25 --seed 1 {{0}} | bl augment --snr 10 --seed 1 {{0}}"
    run(f"bl rir {PAPER} --records 2000 | {chain.format('')} -o clips.h5")
    for index in (1, 2):
        run(f"bl select clips.h5 --records {1000 * index - 1000}:{1000 * index} -o {index}.h5")
    rirs = f"bl rir {PAPER} --records 8000 --seed 1"
    jobs = {
        "`rir`": (8000, rirs + " {0}", rirs + " --shard {1}/2 {0}"),
        "`rir \\| mix \\| augment`": (8000, f"{rirs} {{0}} | {chain}", f"{rirs} --shard {{1}}/2 {{0}} | {chain}"),
        "`baseline`": (8000, "bl baseline" + " clips.h5" * 4 + " {0}", "bl baseline" + " {1}.h5" * 4 + " {0}"),
        "`infer`": (2000, "bl infer clips.h5 {0}", "bl infer {1}.h5 {0}"),
    }
    heading("Records a second", "job", "1 core", "2 threads", "2 shards", "Dask, 2 workers")
    with ExitStack() as stack:
        address = stack.enter_context(scheduler(Path.cwd()))[1]
        for _ in range(2):
            stack.enter_context(worker(Path.cwd(), address))
        run(f"bl infer 1.h5 --scheduler {address}")
        for name, (records, whole, part) in jobs.items():
            pinned = "taskset -c {} bash -o pipefail -c '{}'".format
            shards = [pinned(index - 1, part.format("", index)) for index in (1, 2)]
            lines = [pinned(0, whole.format("")), whole.format(""), f"{shards[0]} & {shards[1]}; wait $!"]
            row(name, *(records / run(line)[0] for line in [*lines, whole.format(f"--scheduler {address}")]))

    heading("Small BeamLearning, without start-up", "how", "frames a second")
    for how, batches, launch, threads in (
        ("1 core", 1, "", 1),
        ("2 threads", 1, "", 2),
        ("torchrun, 2 processes", 2, f"{TORCHRUN} --nproc-per-node 2 --no-python --", 1),
    ):
        run(f"{launch} bl train clips.h5 --steps 600 --threads {threads} -o model.h5")
        row(how, 600 * 32 * batches / bltools.load("model.h5").curves["seconds"][-1])


def labels(options):
    speech = options.speech or made_speech(Path("voices"))
    scene = scene_file(
        {"room": {"rt60": 0}, "array": {"line": {"count": 2, "spacing": 0.1}}, "sources": {"distance": 1}}
    )
    heading("Clips of 256 samples from two microphones", "command", "records", "seconds", "peak MB")
    for records in (50_000, 500_000):
        for line in (
            f"bl rir {scene} --records {records} -o rirs.h5",
            f"bl mix rirs.h5 --signals {speech} --samples 256 -o clips.h5",
            "bl augment clips.h5 --snr 10",
            "bl baseline clips.h5 -o found.h5",
            "bl score found.h5",
        ):
            row(line.split()[1], f"{records:,}", *run(line))


if __name__ == "__main__":
    main([start, refusals, spreading, labels], __doc__, speech="a folder of speech; default: made up")
