"""Pictures of estimates and of their errors."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bltools.errors import InputError
from bltools.scoring.pictures import panels

Table = list[dict[str, Any]]
POLAR_WINDOW = 5
MOST_PANELS = 100


def error_curves(rows: Table, label: str, metric: str) -> Figure:
    """A line for each method. Beside a mean or a median, the first method's quartiles are shaded."""
    values = _distinct(rows, label)
    is_numeric = all(isinstance(value, int | float) and np.isfinite(value) for value in values)
    with panels(1, 1, 6.4, 4) as (figure, ((plot,),)):
        lines, methods = [], _distinct(rows, "method")
        for method in methods:
            own = [row for row in rows if row["method"] == method]
            places = [row[label] if is_numeric else values.index(row[label]) for row in own]
            y, low, high = np.array([[row.get(name) for row in own] for name in (metric, "q1", "q3")], float)
            lines += plot.plot(places, y, "o-")
            if metric in ("mean", "median") and len(lines) == 1:
                plot.fill_between(places, low, high, alpha=0.12, color=lines[-1].get_color(), linewidth=0)
        if not is_numeric:
            plot.set_xticks(range(len(values)), map(_text, values), rotation=45 * (len(values) > 12))
        plot.set(xlabel="SNR (dB)" if label == "snr" else label, ylim=(0, None))
        plot.set(ylabel=f"{metric} error (°), and quartiles shaded" if metric in ("mean", "median") else metric)
        plot.legend(lines, methods)
    return figure


def heat_maps(rows: Table, labels: list[str], metric: str) -> Figure:
    """The first two labels are each map's x and y, and the next two its column and row among the maps."""
    xs, ys, across, down = ([*(_distinct(rows, label) for label in labels), [None], [None]])[:4]
    if len(across) * len(down) > MOST_PANELS:
        raise InputError(f"these labels make {len(across) * len(down)} heat maps, and at most {MOST_PANELS} fit")
    cells = np.full((len(down), len(across), len(ys), len(xs)), np.nan)
    for row in rows:
        place = [values.index(row[label]) for values, label in zip((xs, ys, across, down), labels, strict=False)]
        cells[tuple([*place, 0, 0][3::-1])] = np.nan if row.get(metric) is None else row[metric]
    top = max(1, np.nanmax(cells, initial=0))
    size = (max(2.1, 0.3 * len(xs)), max(2.2, 0.2 * len(ys)))
    with panels(len(down), len(across), *size, sharex=True, sharey=True) as (figure, plots):
        for (j, below), (i, beside) in product(enumerate(down), enumerate(across)):
            image = plots[j, i].imshow(cells[j, i], aspect="auto", origin="lower", cmap="YlGnBu", vmin=0, vmax=top)
            named = zip(labels[2:], (beside, below), strict=False)
            plots[j, i].set_title("\n".join(f"{n} {_text(v)}".removeprefix("method ") for n, v in named), size=9)
            plots[j, i].set_xticks(range(len(xs)), map(_text, xs), rotation=60, size=8)
            plots[j, i].set_yticks(range(len(ys)), map(_text, ys), size=8)
            plots[j, i].grid(False)
        figure.supxlabel(labels[0], size="medium")
        figure.supylabel(labels[1], size="medium")
        figure.colorbar(image, ax=plots, label=metric, shrink=min(1, 2 / len(down)))
    return figure


def polar_errors(errors: dict[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """For each method's true azimuths and errors: the sliding median and quartiles, and the median of all."""
    centres = np.arange(361)
    with panels(1, len(errors), 4.2, 4.6, subplot_kw={"polar": True}, sharey=True) as (figure, plots):
        for plot, (name, (azimuths, degrees)) in zip(plots[0], errors.items(), strict=True):
            reach = max(POLAR_WINDOW / 2, min(30, 360 * 15 / len(degrees)))  # wider, where there are few
            near = (degrees[np.abs((azimuths - centre + 180) % 360 - 180) <= reach] for centre in centres)
            low, middle, high = np.array([np.percentile(x, [25, 50, 75]) if len(x) else [np.nan] * 3 for x in near]).T
            plot.fill_between(np.radians(centres), low, high, alpha=0.25, linewidth=0)
            plot.plot(np.radians(centres), middle)
            plot.plot(np.radians(centres), np.full(361, np.median(degrees)), "--", color="black", linewidth=1)
            plot.set(title=f"{name}\nmedian error {np.median(degrees):.1f}°, with quartiles")
        plot.set(ylim=(0, None))
    return figure


def directions(
    times: np.ndarray, found: np.ndarray, confidence: np.ndarray, tracks: np.ndarray | None, truth: np.ndarray
) -> Figure:
    """Azimuth, and elevation where it is known, over time. `found` and `truth` are (2, times, sources)."""
    is_found, every_time = np.isfinite(found[0]), np.broadcast_to(times[:, None], confidence.shape)
    sets = {"estimate": is_found}
    if tracks is not None:
        sets = {f"track {track}": is_found & (tracks == track) for track in np.unique(tracks[is_found])}
    count = 1 + np.isfinite(found[1]).any()
    with panels(count, 1, 8, 4.6 / count, sharex=True, height_ratios=[2, 1][:count]) as (figure, plots):
        for plot, angles, true, name in zip(plots[:, 0], found, truth, ("azimuth", "elevation"), strict=False):
            if np.isfinite(true).any():
                plot.scatter(
                    np.broadcast_to(times[:, None], true.shape), true, 40, "#d5d5d5", marker="s", label="truth"
                )
            for label, own in sets.items():
                plot.scatter(every_time[own], angles[own], 2 + 16 * confidence[own], label=label)
            plot.set(ylabel=f"{name} (°)")
        plots[0, 0].set(ylim=(-5, 365), yticks=range(0, 361, 45))
        plots[-1, 0].set(xlabel="time (s)")
        if 0 < len(sets) <= 12:
            figure.legend(*plots[0, 0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def _distinct(rows: Table, label: str) -> list[Any]:
    values = list(dict.fromkeys(row[label] for row in rows))
    return values if any(isinstance(value, str) for value in values) else sorted(values)


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
