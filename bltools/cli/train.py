import math
import os
from typing import Annotated, Any

from typer import Argument, Option

import bltools
from bltools.cli import options as o
from bltools.cli.display import progress


def command(
    data: Annotated[list[str] | None, Argument(metavar="CLIPS...|SCENE", help="Files, or - (default).")] = None,
    output: Annotated[str | None, Option("--output", "-o", metavar="PATH", help="Default: model.h5.")] = None,
    arch: Annotated[
        str | None, Option(metavar="NAME", help="beamlearning (default), phase-cnn, steered, or your own module:Class.")
    ] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="regression or classification.")] = None,
    classes: Annotated[int | None, Option(metavar="N", help="Default: 36, or 37 for a line.")] = None,
    target: Annotated[str | None, Option(metavar="NAME", help="For classes: one-hot (default) or gibbs.")] = None,
    size: Annotated[str | None, Option(metavar="NAME", help="small (default), medium or paper.")] = None,
    init: Annotated[str | None, Option(metavar="MODEL", help="Start from this model, or from builtin.")] = None,
    signals: o.Signals = None,
    interferers: o.Interferers = None,
    sir: o.Sir = None,
    snr: Annotated[str | None, Option(metavar="DB", help="Fresh noise. Default: 5:inf, on clean clips only.")] = None,
    noise: Annotated[list[str] | None, Option(metavar="KIND", help="As in bl augment. Repeatable.")] = None,
    gain_error: o.GainError = 0,
    phase_error: o.PhaseError = 0,
    steps: o.Steps = None,
    max_time: o.MaxTime = None,
    resume: o.Resume = False,
    workers: Annotated[int, Option(metavar="N", help="Processes that prepare batches.")] = 0,
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = "auto",
) -> None:
    """Train a network on clips, or on a scene as it is simulated.

    \b
    bl train data.h5 --task regression
    bl train room.yaml --signals speech/ --max-time 600 -o model.h5
    """
    from bltools.cli.emit import model_output

    with progress(os.environ.get("RANK", "0") == "0") as update:

        def report(status: Any) -> None:
            error = status.best("validation_error")
            update(status.progress, f"step {status.step:,}" + f", error {error:.1f}°" * math.isfinite(error))

        bltools.train(
            *(data or ["-"]),
            output=model_output(output, "model.h5"),
            resume=resume,
            report=report,
            arch=arch,
            task=task,
            classes=classes,
            target=target,
            size=size,
            init=init,
            signals=signals or (),
            interferers=interferers or (),
            sir=sir,
            snr=snr,
            noise=noise or ["white"],
            gain_error=gain_error,
            phase_error=phase_error,
            steps=steps,
            max_time=max_time,
            workers=workers,
            seed=seed,
            threads=threads,
            device=device,
        )
