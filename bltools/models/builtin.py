"""The model that comes with the package."""

from pathlib import Path

from bltools.storage.files import Location, Model
from bltools.storage.loading import load_model

BUILT_IN = Path(__file__).with_name("builtin.h5")


def open_model(source: Location | Model) -> Model:
    return load_model(BUILT_IN if source == "builtin" else source)
