"""Other tools' descriptions of an array: acoular's XML, and ODAS configurations."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from bltools.errors import InputError
from bltools.geometry.arrays import Array, centred
from bltools.storage.tables import number
from bltools.storage.typed import read_text


def read_acoular(path: Path) -> Array:
    try:
        root = ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from error
    positions = []
    for index, element in enumerate((e for e in root.iter() if e.tag.lower() == "pos"), 1):
        cells = {name.lower(): value for name, value in element.attrib.items()}
        positions.append([number(cells.get(axis, "")) for axis in "xyz"])
        if None in positions[-1]:
            raise InputError(f"{path}: pos element {index} needs numbers for x, y and z, in metres")
    if not positions:
        raise InputError(f"{path} has no pos elements, so it is not a geometry of acoular's")
    return Array(_centred(path, positions))


def acoular_text(mics: np.ndarray) -> str:
    root = ElementTree.Element("MicArray", name="array")
    for index, mic in enumerate(mics.tolist(), 1):
        ElementTree.SubElement(root, "pos", {"Name": f"Point {index}"} | dict(zip("xyz", map(str, mic), strict=True)))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def read_odas(path: Path) -> Array:
    """Its map counts the device's channels from 1."""
    import libconf

    try:
        config = libconf.loads(read_text(path), includedir=str(path.parent))
        positions = [[float(x) for x in mic["mu"]] for mic in config["general"]["mics"]]
        channels = [int(channel) - 1 for channel in config.get("mapping", {}).get("map", range(1, len(positions) + 1))]
        available = int(config.get("raw", {}).get("nChannels", max(channels) + 1))
    except libconf.ConfigParseError as error:
        raise InputError(f"{path} is not a valid ODAS configuration: {error}") from error
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} needs general.mics, each with mu = (x, y, z), as ODAS does") from error
    if (
        len(set(channels)) != len(positions)
        or len(channels) != len(positions)
        or not 0 <= min(channels) <= max(channels) < available
    ):
        raise InputError(f"{path}: mapping.map must name {len(positions)} of the {available} channels, counted from 1")
    return Array(_centred(path, positions), available, channels)


def _centred(path: Path, positions: list) -> np.ndarray:
    try:
        return centred(positions)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
