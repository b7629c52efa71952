"""The one adapter to pyroomacoustics, which takes a second to import and so is imported on use."""

import threading
import warnings
from typing import Any

import numpy as np

from bltools.errors import choice

_ONE_AT_A_TIME = threading.Lock()


def material(name: str) -> dict[float, float]:
    """Energy absorption by band centre."""
    from pyroomacoustics.parameters import materials_absorption_table as table

    entry = table[choice("material", name, list(table))]
    return dict(zip(entry["center_freqs"], entry["coeffs"], strict=False))


def plan_images(
    corners: np.ndarray, source: np.ndarray, mics: np.ndarray, order: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The images of a source in a floor plan: positions (images, 2), orders, and which microphone sees which."""
    import pyroomacoustics

    room = pyroomacoustics.Room.from_corners(corners.T, max_order=order)
    room.add_source(source[:2])
    room.add_microphone_array(mics[:, :2].T)
    room.image_source_model()
    found = room.sources[0]
    positions, orders, visible = found.images.T, found.orders, np.array(room.visibility[0], bool)
    # A path through the very corner of two walls is found once for each.
    _, first, copy_of = np.unique(positions.round(3), axis=0, return_index=True, return_inverse=True)
    seen = np.zeros((len(first), len(mics)), bool)
    np.logical_or.at(seen, copy_of.ravel(), visible.T)
    return positions[first], orders[first], seen.T


def azimuths(
    method: str, mics: np.ndarray, spectra: np.ndarray, bins: range, sources: int, **setting: Any
) -> np.ndarray:
    """Radians by one of its DoA methods, from `spectra` (mics, bins, frames) of the microphones (mics, 2).

    `setting` holds its keywords fs, nfft, c and azimuth, the grid. It may find fewer than `sources`.
    """
    from pyroomacoustics.doa import algorithms

    whole = np.zeros((len(mics), setting["nfft"] // 2 + 1, spectra.shape[2]), complex)
    whole[:, bins] = spectra
    with _ONE_AT_A_TIME, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # FRIDA starts from numpy's global random numbers.
        before = np.random.get_state()
        np.random.seed(0)
        try:
            finder = algorithms[method](mics.T, num_src=sources, **setting)
            finder.locate_sources(whole, freq_bins=list(bins))
        except (np.linalg.LinAlgError, ValueError, IndexError):  # its iterations can run out of bins or of peaks
            return np.zeros(0)
        finally:
            np.random.set_state(before)
    return np.ravel(finder.azimuth_recon).astype(float)
