"""Reads YAML into the schema, so that every mistake is reported with its line.

It works on YAML's nodes, whose values are still text, and lets the schema say what each means.
A plain load would lose the lines, and read a station named `007` as 7 and a label `no` as False.
"""

import re
from functools import cache
from importlib import resources
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from msgspec.structs import FieldInfo, fields, replace
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from bittern.config.actions import Action
from bittern.config.field import NAMED_WINDOWS, Window
from bittern.config.links import Link
from bittern.config.schema import SETTINGS_VERSION, Settings
from bittern.config.secret import Secret
from bittern.config.section import Section
from bittern.config.values import check_band_units, zone_name
from bittern.errors import BitternError, suggest

LARGEST_FILE_BYTES = 256 * 1024
MOST_ENTRIES = 64  # detectors, classifiers, triggers or actions
MOST_LABELS = 10_000
MOST_VALUES = 200_000
_NULL = "tag:yaml.org,2002:null"


class _MistakeError(Exception):
    def __init__(self, node: Node, sentence: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {sentence}")


def _presets() -> dict[str, str]:
    return {
        file.name.removesuffix(".yaml"): file.read_text(encoding="utf-8")
        for file in sorted(resources.files("bittern.presets").iterdir(), key=str)
        if file.name.endswith(".yaml")
    }


def preset_text(name: str) -> str:
    presets = _presets()
    if name.casefold() not in presets:
        raise BitternError(f"There is no preset '{name}'; {suggest(name, presets)}")
    return presets[name.casefold()]


def load_settings(name: str) -> tuple[Settings, Path]:
    text, folder = settings_text(name)
    return parse_settings(text, name), folder


def settings_text(name: str) -> tuple[bytes, Path]:
    """Reads a file or a preset. Also gives the folder from which its relative paths start."""
    path, presets = Path(name), _presets()
    if path.exists() and not path.is_dir():
        with path.open("rb") as file:
            return file.read(LARGEST_FILE_BYTES + 1), path.parent
    if name.casefold() in presets:
        return presets[name.casefold()].encode(), Path()
    advice = "." if path.suffix else f", nor such a preset; {suggest(name, presets)}"
    raise BitternError(f"There is no settings file '{name}'{advice}")


def parse_settings(text: str | bytes, origin: str = "settings") -> Settings:
    if len(text) > LARGEST_FILE_BYTES:
        raise BitternError(
            f"{origin} is over the {LARGEST_FILE_BYTES >> 10} kB limit for settings."
        )
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        if root is None:
            return Settings()
        _check_size(root)
        _check_version(root)
        settings: Settings = _read(root, Settings, "the file")
    except _MistakeError as error:
        raise BitternError(f"{origin}, {error}") from None
    except yaml.MarkedYAMLError as error:
        raise BitternError(f"{origin}, {_explain(error)}") from None
    except yaml.YAMLError:
        raise BitternError(f"{origin} is not text in UTF-8; save it with that encoding.") from None
    except RecursionError:
        raise BitternError(f"{origin} is nested too deeply to be settings.") from None
    return settings


def with_timezone(settings: Settings, timezone: str) -> Settings:
    try:
        return replace(settings, station=replace(settings.station, timezone=zone_name(timezone)))
    except ValueError as error:
        raise BitternError(f"'{timezone}' {error}") from None


def with_time_expansion(settings: Settings, factor: int | None) -> Settings:
    audio = replace(settings.audio, time_expansion=factor or settings.audio.time_expansion)
    return replace(settings, audio=audio)


def _explain(error: yaml.MarkedYAMLError) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "'\\t'" in str(error.problem):
        return f"line {line}: YAML does not allow tabs; use spaces."
    if re.search("alias|anchor|tag", f"{error.context} {error.problem}"):  # perhaps a password
        return f"line {line}: a value that begins with '*', '&' or '!' must be in quotes."
    if error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
        return f"line {line}: this is not valid YAML; retype the non-breaking spaces in the file."
    began = error.context_mark.line + 1 if error.context_mark else line
    where = f"line {line}" if began == line else f"lines {began} to {line}"
    return f"{where}: this is not valid YAML ({error.problem})."


def _check_size(root: Node) -> None:
    """A few aliases can stand for any number of values."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, SequenceNode):
            nodes += node.value
        elif isinstance(node, MappingNode):
            nodes += (value for _, value in node.value)
        if len(nodes) > MOST_VALUES:
            raise _MistakeError(
                node, f"aliases make this over the limit of {MOST_VALUES:,} values."
            )


def _check_version(root: Node) -> None:
    """First, since a newer file's other keys would be reported as typing mistakes."""
    node = descend(root, ("version",))
    if node is not root and str(node.value).isdecimal() and int(node.value) > SETTINGS_VERSION:
        raise _MistakeError(node, f"settings of version {node.value} need a newer Bittern.")


def _is_blank(node: Node) -> bool:
    return node.tag == _NULL


def _fold(key: str) -> str:
    return key.strip().casefold().replace("-", "_").replace(" ", "_")


def descend(node: Node, keys: tuple[str | int, ...]) -> Node:
    """The node at these keys, or the last one on the way that the file has."""
    for wanted in keys:
        if isinstance(node, SequenceNode) and isinstance(wanted, int):
            node = node.value[wanted]
        elif isinstance(node, MappingNode):
            found = (v for k, v in node.value if _fold(str(k.value)) == _fold(str(wanted)))
            node = next(found, node)
    return node


def _read(node: Node, kind: Any, key: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        choices = [choice for choice in arguments if choice is not NoneType]
        if len(choices) > 1:
            return _read_typed_section(node, choices, key)
        return _read(node, choices[0], key)
    if origin is dict:
        entries = _entries(node, key, most=MOST_ENTRIES)
        return {name: _read(value, arguments[1], name) for name, (_, value) in entries.items()}
    if kind == tuple[Action, ...]:
        return _read_actions(node, key)
    if origin is tuple:
        return _read_list(node, arguments, key)
    if isinstance(kind, type) and issubclass(kind, Section):
        return _read_section(node, kind, key)
    return _read_value(node, kind, key)


def _read_value(node: Node, kind: Any, key: str) -> Any:
    if node.tag.startswith("!"):
        raise _MistakeError(node, f"'{key}' begins with '!', so put it in quotes.")
    if not isinstance(node, ScalarNode) or _is_blank(node):
        raise _MistakeError(node, f"'{key}' takes one value.")
    text = node.value.strip()
    if re.search(r"[\0\ud800-\udfff]", text):
        raise _MistakeError(node, f"'{key}' has a character that is not text.")
    if get_origin(kind) is Literal:
        choices = {str(choice): choice for choice in get_args(kind)}
        if text.casefold() not in choices:
            raise _MistakeError(node, f"'{key}' cannot be '{text}'; {suggest(text, choices)}")
        return choices[text.casefold()]
    try:
        return get_args(kind)[1](text) if get_origin(kind) is Annotated else text
    except ValueError as error:
        shown = key if get_args(kind)[0] is Secret else f"{key}: {text}"
        raise _MistakeError(node, f"'{shown}' {error}") from None


def _read_list(node: Node, kinds: tuple[Any, ...], key: str) -> tuple[Any, ...]:
    """A lone item stands for a list of one."""
    items = node.value if isinstance(node, SequenceNode) else [node]
    if kinds[-1] is not Ellipsis and len(items) != len(kinds):
        raise _MistakeError(node, f"'{key}' takes {len(kinds)} values, as in [first, second].")
    most = MOST_LABELS if kinds[0] is str else MOST_ENTRIES
    if len(items) > most:
        raise _MistakeError(node, f"'{key}' has more than the limit of {most} entries.")
    each = [kinds[0]] * len(items) if kinds[-1] is Ellipsis else kinds
    values = tuple(_read(item, kind, key) for item, kind in zip(items, each, strict=True))
    if _fold(key) == "band_hz":
        try:
            check_band_units(*(item.value.strip() for item in items))
        except ValueError as error:
            raise _MistakeError(node, f"'{key}' {error}") from None
    return values


def _entries(node: Node, key: str, most: int = MOST_ENTRIES) -> dict[str, tuple[Node, Node]]:
    """Each name under `key`, with its own node and its value's."""
    if _is_blank(node):
        return {}
    if not isinstance(node, MappingNode):
        raise _MistakeError(node, f"{_quote(key)} must hold lines of the form 'key: value'.")
    if len(node.value) > most:
        raise _MistakeError(node, f"{_quote(key)} has more than the limit of {most} entries.")
    entries: dict[str, tuple[Node, Node]] = {}
    for name_node, value in node.value:
        name = _read_value(name_node, str, key)
        if _fold(name) in map(_fold, entries):
            raise _MistakeError(name_node, f"'{name}' is given twice in {_quote(key)}.")
        entries[name] = name_node, value
    return entries


def _quote(key: str) -> str:
    return key if key == "the file" else f"'{key}'"


def _read_typed_section(node: Node, kinds: list[type[Section]], key: str) -> Section:
    """A section whose `type` says which of the kinds it is."""
    by_type = {str(kind.__struct_config__.tag): kind for kind in kinds}
    entries = _entries(node, key)
    for name, (_, value) in entries.items():
        if _fold(name) == "type":
            chosen = _read_value(value, Literal[tuple(by_type)], "type")
            return _read_section(node, by_type[chosen], key)
    raise _MistakeError(node, f"'{key}' needs a 'type'; choose from {', '.join(by_type)}.")


def _read_actions(node: Node, key: str) -> tuple[Section, ...]:
    """Each is a name, with or without options."""
    kinds = {str(kind.__struct_config__.tag): kind for kind in get_args(Action)}
    actions = []
    for item in node.value if isinstance(node, SequenceNode) else [node]:
        if isinstance(item, ScalarNode):
            item = _mapping(item, ScalarNode(_NULL, "", item.start_mark))
        for name, (name_node, options) in _entries(item, key).items():
            if _fold(name) not in kinds:
                advice = suggest(name, kinds)
                if _fold(name) in (kind.__struct_config__.tag for kind in get_args(Link)):
                    advice = "describe it under 'links', and write 'send:' and its name here."
                raise _MistakeError(name_node, f"'{name}' is not an action; {advice}")
            actions.append(_read_section(options, kinds[_fold(name)], name))
        if len(actions) > MOST_ENTRIES:
            raise _MistakeError(node, f"'{key}' has more than the limit of {MOST_ENTRIES} entries.")
    return tuple(actions)


def _mapping(name: Node, value: Node) -> Node:
    return MappingNode("", [(name, value)], value.start_mark)


def _written_out(node: Node, kind: type[Section]) -> Node:
    """A section that was given as a bare value."""
    if isinstance(node, MappingNode) or _is_blank(node):
        return node
    if kind is Window and isinstance(node, ScalarNode):
        start, end = NAMED_WINDOWS[_read_value(node, Literal[tuple(NAMED_WINDOWS)], "a window")]
        times = [[ScalarNode("", word) for word in pair] for pair in [("from", start), ("to", end)]]
        return MappingNode("", times, node.start_mark)
    return _mapping(ScalarNode("", kind.shorthand), node) if kind.shorthand else node


@cache
def _fields(kind: type[Section]) -> dict[str, FieldInfo]:
    return {field.encode_name: field for field in fields(kind)}


def _read_section(node: Node, kind: type[Section], key: str) -> Section:
    node, known, values = _written_out(node, kind), _fields(kind), dict[str, Any]()
    for name, (name_node, value) in _entries(node, key).items():
        if _fold(name) == kind.__struct_config__.tag_field:
            continue
        field = known.get(_fold(name))
        if field is None and name[:1].isdigit():
            raise _MistakeError(
                name_node, "within braces a comma ends a value; write 0.7, not 0,7."
            )
        follows_a_secret = isinstance(next(reversed(values.values()), None), Secret)
        if field is None and follows_a_secret and _is_blank(value):
            raise _MistakeError(name_node, "within braces a comma ends a value; use quotes.")
        if field is None:
            raise _MistakeError(
                name_node, f"'{name}' is not a key of {_quote(key)}; {suggest(name, known)}"
            )
        if field.required or not _is_blank(value):
            values[field.name] = _read(value, field.type, field.encode_name)
    for field in known.values():
        if field.required and field.name not in values:
            raise _MistakeError(node, f"{_quote(key)} needs '{field.encode_name}'.")

    section = kind(**values)
    for keys, sentence in section.problems():
        raise _MistakeError(descend(node, keys), sentence)
    return section
