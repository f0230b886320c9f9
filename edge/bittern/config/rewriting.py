"""Changes one detector in a settings file, and leaves the rest, with its comments, as it was."""

import json
from collections.abc import Mapping
from contextlib import suppress

import yaml
from msgspec.structs import replace
from yaml import Node, ScalarNode

from bittern.config.reader import descend, parse_settings
from bittern.errors import BitternError


def _last_character(node: Node) -> int:
    """A block's own end lies past the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return node.end_mark.index
    last = node.value[-1]
    return _last_character(last[1] if isinstance(last, tuple) else last)


def with_detector(content: bytes, name: str, keys: Mapping[str, object]) -> bytes:
    before, rewritten = parse_settings(content), _spliced(content, name, keys)
    wanted = (
        before.detectors
        | parse_settings(json.dumps({"detectors": {name: keys}}, ensure_ascii=False)).detectors
    )
    with suppress(BitternError):
        if parse_settings(rewritten) == replace(before, detectors=wanted):
            return rewritten
    raise BitternError(f"'{name}' cannot be rewritten; write it out, with no YAML anchor or alias.")


def _spliced(content: bytes, name: str, keys: Mapping[str, object]) -> bytes:
    text = content.decode("utf-8-sig")
    root = yaml.compose(text, yaml.SafeLoader)
    assert root
    node = descend(root, ("detectors", name))
    lines = [f"{key}: {value}" for key, value in keys.items()]
    before, after = text[: node.start_mark.index], text[_last_character(node) :]
    if getattr(node, "flow_style", False):
        return f"{before}{{{', '.join(lines)}}}{after}".encode()
    indent, next_line = "\n" + " " * node.start_mark.column, after.partition("\n")[2]
    return f"{before}{indent.join(lines)}\n{next_line}".encode()
