"""Predictions in, tracks out."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bltools.errors import InputError
from bltools.geometry.directions import to_angles
from bltools.localize.tracker import Tracker, Tracking
from bltools.scoring.matching import vectors
from bltools.storage.estimates import read_estimates
from bltools.storage.files import Location, Predictions, Rows


def track(predictions: Location | Predictions, **options: Any) -> Predictions:
    """Join the estimates of windows into smooth tracks, whose ids are the estimate `track`.

    At most so many `sources` are shown at once. A sure estimate errs by `accuracy` degrees, and a source's velocity
    wanders by `agility` degrees a second in a second. A track starts when its confidences add up to `start`, and ends
    after `bridge` seconds without an estimate. The input may be JSON lines, and may be live.
    """
    how, source = Tracking(**options), read_estimates(predictions)

    def parts() -> Iterator[Rows]:
        tracker, record, has_elevation = Tracker(how), None, False
        for rows in source.parts():
            if "track" in rows.estimates:
                raise InputError(f"{source.header.name} holds tracks already")
            directions, count = vectors(rows.estimates), len(rows.labels["id"])
            found, ids = np.full((count, how.sources, 3), np.nan), np.full((count, how.sources), -1)
            confidence, is_measured = np.zeros(ids.shape), np.zeros((count, 1), bool)
            for row, (own, time) in enumerate(zip(rows.labels["id"], rows.labels["time"].tolist(), strict=True)):
                if own != record:
                    tracker, record = Tracker(how), own
                if time < tracker.time:
                    raise InputError(
                        f"{source.header.name}: time goes back from {tracker.time:g} to {time:g} s; sort it"
                    )
                heard = ~np.isnan(directions[row, :, 0])
                is_measured[row] = has_elevation = has_elevation or np.isfinite(rows.estimates["elevation"][row]).any()
                for slot, one in enumerate(
                    tracker.step(time, directions[row, heard], rows.estimates["confidence"][row, heard])
                ):
                    found[row, slot], ids[row, slot] = one.direction, one.id
                    confidence[row, slot] = one.confidence * 0.5 ** (time - one.heard)
            azimuth, elevation = to_angles(found)
            angles = {"azimuth": azimuth, "elevation": np.where(is_measured, elevation, np.nan)}
            yield Rows(rows.labels, angles | {"confidence": confidence, "track": ids})

    header = source.header.after("track", "predictions", **asdict(how))
    return replace(source, header=header, method=f"{source.method} tracked".strip(), parts=parts)
