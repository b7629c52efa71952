"""Text that people type, and YAML documents in it."""

import re
from pathlib import Path
from typing import Any

import yaml

from bltools.errors import InputError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 20


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    with path.open("rb") as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{path} is over {limit >> 20} MB, the limit for such a file; is it the right file?")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; if it is the right file, save it as UTF-8") from error


def parse_yaml(text: str, name: str) -> Any:
    """Dicts with lower-case keys, lists and strings.

    Scalars are left for the schema to convert, since YAML's own rules read 045 as 37 and 4e-2 as text.
    """
    budget = MAX_VALUES
    too_large = InputError(f"{name} has over {MAX_VALUES:,} values or {MAX_DEPTH} levels, with its aliases expanded")

    def plain(node: yaml.Node, depth: int) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0 or depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value.strip()
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, depth + 1) for item in node.value]
        mapping: dict[str, Any] = {}
        for key_node, value in node.value:
            key = str(plain(key_node, depth + 1)).lower()
            if key in mapping:
                raise InputError(f"{name}, line {key_node.start_mark.line + 1}: '{key}' is there twice; keep one")
            mapping[key] = plain(value, depth + 1)
        return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping

    try:
        _check_extent(text)
        root = yaml.compose(text, yaml.CSafeLoader)
        return plain(root, 0) if root else {}
    except RecursionError:
        raise too_large from None
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise too_large from None
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        hint = "; indent with spaces, not tabs" if re.search(r"(?m)^ *\t", text) else ""
        raise InputError(f"{name}, line {line}: not valid YAML: {error.problem}{hint}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {str(error).splitlines()[0]}") from error


def _check_extent(text: str) -> None:
    """Before anything is built, since libyaml's composer would overflow the stack."""
    values = depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        values += isinstance(event, yaml.NodeEvent)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if values > MAX_VALUES or depth > MAX_DEPTH:
            raise RecursionError
