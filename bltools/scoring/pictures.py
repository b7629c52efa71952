"""Pictures, drawn with matplotlib."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure


def array_picture(mics: np.ndarray, channels: Sequence[int], title: str, form: str) -> bytes:
    """The microphones with their channels, from above, and from the front too if they differ in height."""
    views = [(1, "from above")] + [(2, "from −y")] * bool(np.ptp(mics[:, 2]) > 1e-4)
    figure = Figure(figsize=(4.5 * len(views), 4.7), layout="constrained")
    reach = 1400 * np.abs(mics).max()
    for plot, (axis, side) in zip(figure.subplots(1, len(views), squeeze=False)[0], views, strict=True):
        points = 1000 * mics[:, [0, axis]]
        plot.scatter(*points.T, s=330, color="#1f5f8b", zorder=3)
        for point, channel in zip(points, channels, strict=True):
            plot.annotate(str(channel), point, color="white", ha="center", va="center")
        for degrees, way in ((0, (0.9, 0)), (90, (0, 0.92)), (180, (-0.88, 0)), (270, (0, -0.92))) * (axis == 1):
            plot.annotate(f"{degrees}°", np.multiply(way, reach), color="#555", ha="center", va="center")
        plot.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1, xlabel="x (mm)", ylabel=f"{'xyz'[axis]} (mm)")
        plot.set_title(f"{title}, {side}", parse_math=False)
        plot.grid(color="#eee")
    data = io.BytesIO()
    figure.savefig(data, format=form, dpi=130)
    return data.getvalue()
