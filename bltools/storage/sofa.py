"""Impulse responses in SOFA files, read and written by sofar."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from bltools.errors import InputError
from bltools.extras import need
from bltools.geometry.arrays import centred
from bltools.geometry.directions import rotation, to_angles, to_vectors, unit
from bltools.storage.columns import Columns
from bltools.storage.files import Records

MAX_BYTES = 4 << 30
"""sofar holds all the responses in memory, as float64."""


def read(path: Path) -> tuple[np.ndarray, int, np.ndarray, Columns]:
    """Responses (measurements, receivers, samples), their rate, the receivers' positions, and the directions."""
    sofar = need("sofar", "sofa")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GB, the limit for a SOFA file; split it")
    try:
        with warnings.catch_warnings(action="ignore"):
            file = sofar.read_sofa(path, verify=False, verbose=False)
    except (OSError, ValueError, AttributeError, KeyError) as error:
        raise InputError(f"{path} is not a whole SOFA file: {error}") from error
    if getattr(file, "GLOBAL_DataType", "") != "FIR":
        raise InputError(f"{path} holds {file.GLOBAL_DataType} data; only plain impulse responses (FIR) can be read")
    responses = np.asarray(file.Data_IR, np.float32)
    receivers = _points(file, "ReceiverPosition", path)
    responses = responses.reshape(-1, len(receivers), responses.shape[-1])

    front = unit(_points(file, "ListenerView", path, [1, 0, 0]))
    left = unit(np.cross(_points(file, "ListenerUp", path, [0, 0, 1], kind="ListenerView"), front))
    turn = np.stack(np.broadcast_arrays(front, left, np.cross(front, left)), axis=2)
    away = _points(file, "SourcePosition", path) - _points(file, "ListenerPosition", path, [0, 0, 0])
    offsets = np.broadcast_to((away[:, None] @ turn) - receivers.mean(axis=0), (len(responses), 1, 3))
    labels = dict(zip(("azimuth", "elevation"), to_angles(offsets), strict=True))
    labels["distance"] = np.linalg.norm(offsets, axis=2).round(9)
    rates = np.unique(file.Data_SamplingRate)
    if len(rates) > 1:
        raise InputError(f"{path} has several sample rates; split it")
    delays = np.broadcast_to(np.asarray(getattr(file, "Data_Delay", 0), float), responses.shape[:2])
    return _delayed(responses, delays) if delays.any() else responses, round(rates[0]), centred(receivers), labels


def write(records: Records, path: Path) -> None:
    """As SingleRoomSRIR, with a measurement for each source of each record."""
    sofar, labels, name = need("sofar", "sofa"), records.labels, records.header.name
    if len(records.bulk.shape) != 4 or "azimuth" not in labels:
        raise InputError(f"{name} must hold still sources with known directions to become a SOFA file")
    if 2 * records.bulk.nbytes > MAX_BYTES:
        raise InputError(f"{name} would make a SOFA file of over {MAX_BYTES >> 30} GB; take part of it with bl select")
    rows, sources = np.nonzero(np.isfinite(labels["azimuth"]))
    seen = {
        key: labels.get(key, labels["azimuth"] * np.nan)[rows, sources] for key in ("azimuth", "elevation", "distance")
    }
    offsets = to_vectors(seen["azimuth"], seen["elevation"]) * np.nan_to_num(seen["distance"], nan=1)[:, None]
    turn = rotation(*(labels.get(key, np.zeros(len(records)))[rows] for key in ("heading", "pitch", "roll")))
    mics, centres = records.header.mics, labels.get("array_position", np.zeros((len(records), 3)))[rows]

    file = sofar.Sofa("SingleRoomSRIR")
    file.Data_IR, file.Data_Delay = records.array()[rows, sources].astype(float), np.zeros((1, len(mics)))
    file.Data_SamplingRate, file.GLOBAL_ApplicationName = records.header.sample_rate, "bltools"
    file.ListenerPosition, file.ListenerView, file.ListenerUp = centres, turn[..., 0], turn[..., 2]
    file.SourcePosition = centres + (turn @ offsets[..., None])[..., 0]
    file.ReceiverPosition, file.ReceiverPosition_Type, file.ReceiverPosition_Units = (
        mics[..., None],
        "cartesian",
        "metre",
    )
    file.ReceiverView, file.ReceiverUp = (np.tile(np.eye(3)[axis], (len(mics), 1))[..., None] for axis in (0, 2))
    file.MeasurementDate = np.zeros(len(rows))
    file.delete("ReceiverDescriptions")
    file.delete("EmitterDescriptions")
    sizes = labels["room_size"][rows] if "room_size" in labels else np.inf
    if np.isfinite(sizes).all():
        file.RoomCornerB = sizes
        file.RoomVolume = np.prod(sizes, axis=1)
    else:
        file.GLOBAL_RoomType, file.GLOBAL_RoomDescription = "reverberant", "unknown, or a free field"
    sofar.write_sofa(path, file, compression=0)


def _points(file: Any, name: str, path: Path, usual: list[float] | None = None, kind: str | None = None) -> np.ndarray:
    """(points, 3), Cartesian. `kind` names the variable whose Type holds."""
    values, kind = (
        np.asarray(getattr(file, name, usual), float),
        str(getattr(file, f"{kind or name}_Type", "cartesian")),
    )
    if values.ndim == 3 and np.ptp(values, axis=2).any():
        raise InputError(f"{path}: its {name} changes between measurements, but an array must keep its shape")
    if values.size < 3 or kind.lower() not in ("cartesian", "spherical"):
        raise InputError(f"{path}: its {name} is missing or is {kind}; it must be cartesian or spherical")
    values = (values[..., 0] if values.ndim == 3 else values).reshape(-1, 3)
    return to_vectors(values[:, 0], values[:, 1]) * values[:, 2:] if kind.lower() == "spherical" else values


def _delayed(responses: np.ndarray, samples: np.ndarray) -> np.ndarray:
    length = responses.shape[2] + int(np.ceil(samples.max()))
    turns = np.exp(-2j * np.pi * samples[..., None] * np.fft.rfftfreq(2 * length)).astype(np.complex64)
    return np.fft.irfft(np.fft.rfft(responses, 2 * length) * turns)[..., :length].astype(np.float32)
