"""Pictures of arrays, rooms, sound and networks, and what all pictures share."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

FORMS = ("png", "svg", "pdf")
STYLE: Any = {"text.parse_math": False, "axes.grid": True, "grid.color": "#e8e8e8", "axes.axisbelow": True}
"""Names from files stay text, even with a dollar sign in them."""


@contextmanager
def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> Iterator[tuple[Figure, Any]]:
    """A figure, and its grid of plots, each of this size in inches."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(width * columns + 0.8, height * rows + 0.4), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False, **options)


def encode(figure: Figure, form: str) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format=form, dpi=130)
    return data.getvalue()


def array_picture(mics: np.ndarray, channels: Sequence[int], title: str) -> Figure:
    """The microphones with their channels, from above, and from the front too if they differ in height."""
    views = [(1, "from above")] + [(2, "from −y")] * bool(np.ptp(mics[:, 2]) > 1e-4)
    reach = 1400 * np.abs(mics).max()
    with panels(1, len(views), 4.1, 4.3) as (figure, plots):
        for plot, (axis, side) in zip(plots[0], views, strict=True):
            points = 1000 * mics[:, [0, axis]]
            plot.scatter(*points.T, s=330, color="#1f5f8b", zorder=3)
            for point, channel in zip(points, channels, strict=True):
                plot.annotate(str(channel), point, color="white", ha="center", va="center")
            for degrees, way in ((0, (0.9, 0)), (90, (0, 0.92)), (180, (-0.88, 0)), (270, (0, -0.92))) * (axis == 1):
                plot.annotate(f"{degrees}°", np.multiply(way, reach), color="#555", ha="center", va="center")
            plot.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1, title=f"{title}, {side}")
            plot.set(xlabel="x (mm)", ylabel=f"{'xyz'[axis]} (mm)")
    return figure


def room(outline: np.ndarray | None, height: float, things: dict[str, np.ndarray]) -> Figure:
    """A floor plan (corners, 2) and named points (..., 3), from above and from the front."""
    with panels(1, 2, 4.6, 4.4) as (figure, plots):
        for plot, axis, side in zip(plots[0], (1, 2), ("from above", "from −y"), strict=True):
            if outline is not None:
                left, right = outline[:, 0].min(), outline[:, 0].max()
                walls = outline.T if axis == 1 else ([left, right, right, left], [0, 0, height, height])
                plot.fill(*walls, facecolor="none", edgecolor="#333", linewidth=2)
            for name, points in things.items():
                plot.scatter(points[..., 0], points[..., axis], s=24 if points.size < 150 else 5, label=name)
            plot.set(aspect=1, xlabel="x (m)", ylabel=f"{'xyz'[axis]} (m)", title=side)
        figure.legend(*plot.get_legend_handles_labels(), loc="outside lower center", ncols=len(things))
    return figure


def response(samples: np.ndarray, rate: int, rt60: float) -> Figure:
    time, energy = np.arange(len(samples)) / rate, np.cumsum(samples[::-1].astype(float) ** 2)[::-1] + 1e-30
    with panels(2, 1, 7, 2.5, sharex=True) as (figure, ((wave,), (decay,))):
        wave.plot(time, samples, linewidth=0.6)
        wave.set(ylabel="response")
        decay.plot(time, 10 * np.log10(energy / energy[0]), label="energy that is still to come")
        if rt60 > 0:
            decay.plot([0, rt60], [0, -60], "--", color="#777", label=f"60 dB in {rt60:.3g} s")
        decay.set(xlabel="time (s)", ylabel="dB", ylim=(-80, 3), xlim=(0, time[-1] or 1))
        decay.legend()
    return figure


def spatial_spectrum(times: np.ndarray, azimuths: np.ndarray, power: np.ndarray, truth: np.ndarray) -> Figure:
    """`power` is (times, azimuths), and `truth` (times, sources)."""
    whole = np.full((360, len(times)), np.nan)
    whole[azimuths.round().astype(int) % 360] = power.T
    with panels(1, 1, 8, 4) as (figure, ((plot,),)):
        half = (times[1] - times[0]) / 2 if len(times) > 1 else times[0]
        extent = (times[0] - half, times[-1] + half, -0.5, 359.5)
        image = plot.imshow(whole, origin="lower", aspect="auto", extent=extent, cmap="magma")
        if np.isfinite(truth).any():
            plot.legend(plot.plot(times, truth, ".", color="#2ec4b6", markersize=2.5)[:1], ["truth"])
        plot.set(xlabel="time (s)", ylabel="azimuth (°)", yticks=range(0, 361, 45))
        plot.set(ylim=(azimuths.min() - 0.5, azimuths.max() + 0.5))
        plot.grid(False)
        figure.colorbar(image, label="SRP-PHAT coherence")
    return figure


def training_curves(curves: dict[str, np.ndarray]) -> Figure:
    sides = [{"loss": "training", "validation_loss": "validation"}, {"validation_error": "", "spectral_distance": ""}]
    units = {"validation_error": "mean validation error (°)", "spectral_distance": "distance from the corpus (dB)"}
    with panels(1, 2, 4.2, 3.4) as (figure, plots):
        for plot, names in zip(plots[0], sides, strict=True):
            for name in (name for name in names if name in curves):
                plot.plot(curves["step"], curves[name], ".-", label=names[name])
                plot.set(xlabel="step", ylabel=units.get(name, "loss"))
        plots[0, 0].legend()
    return figure


def filter_maps(azimuths: np.ndarray, hertz: np.ndarray, maps: dict[str, np.ndarray]) -> Figure:
    """Each map is decibels (hertz, azimuths), and is shown below its own peak."""
    columns = min(3, len(maps))
    with panels(-(-len(maps) // columns), columns, 3.6, 3, sharex=True, sharey=True) as (figure, plots):
        for plot, (name, level) in zip(plots.flat, maps.items(), strict=False):
            mesh = plot.pcolormesh(azimuths, hertz, level - level.max(), vmin=-30, vmax=0, rasterized=True)
            plot.set(title=name, xticks=range(0, 360, 90))
        for plot in plots.flat[len(maps) :]:
            plot.remove()
        figure.supxlabel("azimuth (°)", size="medium")
        figure.supylabel("frequency (Hz)", size="medium")
        figure.colorbar(mesh, ax=plots.flat[: len(maps)].tolist(), label="dB")
    return figure


def class_directivity(azimuths: np.ndarray, chances: np.ndarray, centres: np.ndarray) -> Figure:
    """The mean probability of each class (sources, classes) by the true azimuth, and shading where it is likeliest."""
    step = 3 if len(azimuths) >= 1000 else 10
    bins, which = np.unique(azimuths // step, return_inverse=True)
    means = np.stack([np.bincount(which, column) / np.bincount(which) for column in chances.T], axis=1)
    angles = np.radians((bins + 0.5) * step)
    with panels(1, 1, 5.6, 5, subplot_kw={"polar": True}) as (figure, ((plot,),)):
        for index in range(0, len(centres), -(-len(centres) // 8)):
            closed = (np.append(angles, angles[0] + 2 * np.pi), np.append(means[:, index], means[0, index]))
            (line,) = plot.plot(*closed, label=f"{centres[index]:.4g}°")
            plot.bar(angles[means.argmax(axis=1) == index], 1, np.radians(step), color=line.get_color(), alpha=0.15)
        plot.set(ylim=(0, 1), title="probability of each class")
        figure.legend(loc="outside right center", title="class")
    return figure
