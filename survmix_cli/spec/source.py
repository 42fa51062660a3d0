"""Reading a file as text, and YAML as plain values with the line that each key stands on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from survmix_cli.errors import InputError, Problem, quoted, suggestion

Keys = tuple[str | int, ...]

MOST_BYTES = 100_000
MOST_DEPTH = 12
NULLS = ("", "~", "null", "Null", "NULL")


@dataclass
class Source:
    """Where a spec came from, so that any later complaint can point at its line."""

    name: str
    lines: dict[Keys, int] = field(default_factory=dict)
    overrides: dict[Keys, str] = field(default_factory=dict)  # keys set on the command line

    def problem(self, keys: Keys, message: str) -> Problem:
        for length in range(len(keys), 0, -1):
            if keys[:length] in self.overrides:
                return Problem(self.overrides[keys[:length]], None, message)
            if keys[:length] in self.lines:
                return Problem(self.name, self.lines[keys[:length]], message)
        return Problem(self.name, None, message)

    def error(self, keys: Keys, message: str) -> InputError:
        return InputError(self.problem(keys, message), keys=keys)


def read_bytes(path: Path, most: int, complain: Callable[[str], InputError]) -> bytes:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            pieces = [] if size > most else [file.read(size)]
            # A pipe does not tell its size beforehand.
            while pieces and size <= most and (piece := file.read(1 << 24)):
                pieces.append(piece)
                size += len(piece)
    except FileNotFoundError:
        others = sorted(other.name for other in path.parent.glob("*.*"))
        mend = suggestion(path.name, others, "files there") if others else "Check the path."
        raise complain(f"there is no file {quoted(path, 200)}. {mend}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise complain(f"cannot read {quoted(path, 200)}: {reason}. Check the path.") from None
    if size > most:
        raise complain(f"the file is over the limit of {most:,} bytes. Is it the right file?")
    return b"".join(pieces)


def decode(raw: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Return the text, and the encoding that it was read in."""
    if not encoding and raw.isascii():
        return raw.decode(), "utf-8"
    from ftfy import guess_bytes  # slow to import; it also registers the sloppy codecs

    text, encoding = (raw.decode(encoding), encoding) if encoding else guess_bytes(raw)
    return text.removeprefix("\ufeff"), encoding.removeprefix("sloppy-")


def parse(text: str, source: Source) -> Any:
    """Parse YAML. Every scalar stays text, so `no` and `007` survive; only a bare null becomes None."""
    try:
        _check_events(text, source.name)
        node = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_problem(error, text, source.name)) from None
    except yaml.YAMLError:
        message = "this is not a text file. Save the spec as plain UTF-8 text."
        raise InputError(Problem(source.name, None, message)) from None
    return None if node is None else _plain(node, (), source)


def as_written(value: Any) -> Any:
    """Convert Python values to what `parse` would have given."""
    if isinstance(value, Mapping):
        return {str(key): as_written(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [as_written(item) for item in value]
    return None if value is None else str(value)


def _check_events(text: str, name: str) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MOST_DEPTH:
            message = f"the spec is nested more than {MOST_DEPTH} deep. Remove the extra brackets."
        elif isinstance(event, yaml.AliasEvent):
            message = "YAML aliases (*name) are not allowed. Write the value out, or quote it."
        elif getattr(event, "tag", None):
            message = "YAML tags (!name) are not allowed. Remove the tag, or quote the value."
        else:
            continue
        assert event.start_mark is not None
        raise InputError(Problem(name, event.start_mark.line + 1, message))


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, name: str) -> Problem:
    unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    number = mark.line if mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    if "\t" in line:
        mend = "Use spaces in place of tabs."
    elif "\\" in line and '"' in line:
        mend = "In a path, write / in place of \\, or use single quotes."
    elif "`" in line:
        mend = 'Put quotes around a value that starts with a backtick: "`odd name` + dose".'
    elif unclosed and "simple key" not in (error.context or ""):
        mend = "Close the bracket or quote that opens here, and put commas between its items."
    else:
        mend = "Write `key: value` with a space after the colon, and indent related keys alike."
    return Problem(name, number + 1, f"this is not valid YAML ({error.problem}). {mend}")


def _plain(node: yaml.Node, keys: Keys, source: Source) -> Any:
    source.lines.setdefault(keys, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*keys, place), source) for place, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            message = "a key must be a name, not a list or mapping."
            raise InputError(Problem(source.name, line, message))
        if key.value in mapping:
            first = source.lines[(*keys, key.value)]
            message = f"{quoted(key.value)} is already set on line {first}. Keep one of the two."
            raise InputError(Problem(source.name, line, message))
        source.lines[(*keys, key.value)] = line
        mapping[key.value] = _plain(value, (*keys, key.value), source)
    return mapping
