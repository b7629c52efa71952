"""Libraries that are installed only on request."""

import importlib
from types import ModuleType

from bltools.errors import InputError


def need(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"this needs {module}; install it with: pip install 'bltools[{extra}]'") from error
