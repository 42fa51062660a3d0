"""Writing plain values as the text of a spec."""

import os
from pathlib import Path
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """A dumper that leaves `1` and `no` unquoted, since a spec is read as text."""

    yaml_implicit_resolvers = {
        first: [rule for rule in rules if rule[0].endswith(":null")]
        for first, rules in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def analyze_scalar(self, scalar: str) -> Any:
        """`block:spray` needs no quotes in a list, though PyYAML would add them."""
        analysis = super().analyze_scalar(scalar)
        analysis.allow_flow_plain |= all(part.isidentifier() for part in scalar.split(":"))
        return analysis


def _dump(value: Any, flow: bool | None) -> str:
    options: dict[str, Any] = {"allow_unicode": True, "sort_keys": False, "width": 1 << 30}
    return yaml.dump(value, Dumper=_Dumper, default_flow_style=flow, **options)


def block(value: Any) -> str:
    return _dump(value, None)


def inline(value: Any) -> str:
    return _dump(value, True).removesuffix("...\n").strip()


def path_from(folder: Path, path: Path) -> str:
    path, folder = path.absolute().parent.resolve() / path.name, folder.resolve()
    return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()


def spec_text(spec: dict[str, Any], folder: Path) -> str:
    """Write a spec to be saved in this folder. Its data's path is a Path, or `-`."""
    path = spec["data"]["path"]
    moved = path_from(folder, path) if isinstance(path, Path) else path
    return block(spec | {"data": spec["data"] | {"path": moved}})
