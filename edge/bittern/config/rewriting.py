"""Changes one detector in a settings file, and leaves the rest, with its comments, as it was."""

from collections.abc import Mapping
from contextlib import suppress

import yaml
from msgspec.structs import fields, replace
from yaml import Node, ScalarNode

from bittern.config.reader import descend, parse_settings
from bittern.config.sources import Detector
from bittern.errors import BitternError


def _last_character(node: Node) -> int:
    """A block's own end lies past the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return node.end_mark.index
    last = node.value[-1]
    return _last_character(last[1] if isinstance(last, tuple) else last)


def _written(detector: Detector) -> dict[str, str]:
    """Its keys, as a person would write them."""
    keys = {"type": str(detector.__struct_config__.tag)}
    for field in fields(detector):
        value = getattr(detector, field.name)
        if isinstance(value, tuple):
            top = "top" if detector.is_open_topped else f"{value[1]:.15g}Hz"
            keys[field.name] = f"[{value[0]:.15g}Hz, {top}]"
        elif field.name != field.encode_name and value is not None:
            keys[field.encode_name] = f"{value:.15g}s"
        elif value is not None:
            keys[field.name] = f"{value:.15g}"
    return keys


def with_detector(content: bytes, name: str, detector: Detector) -> bytes:
    before, rewritten = parse_settings(content), _spliced(content, name, _written(detector))
    wanted = before.detectors | {name: detector}
    with suppress(BitternError):
        if parse_settings(rewritten) == replace(before, detectors=wanted):
            return rewritten
    raise BitternError(f"'{name}' cannot be rewritten; write it out, with no YAML anchor or alias.")


def _spliced(content: bytes, name: str, keys: Mapping[str, str]) -> bytes:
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
