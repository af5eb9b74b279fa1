"""A draft config: guessed values with comments, which the user's flags override."""

import json
import shlex
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

HEADING = (
    "# Written by `nightrec init`. Paths are relative to this file; docs/config.md has every key.\n"
)


class Line(NamedTuple):
    value: Any
    comment: str = ""


@dataclass
class Draft:
    given: dict[str, Any]
    lines: dict[str, Line] = field(default_factory=dict)
    found: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the config runs, but may not be right
    errors: list[str] = field(default_factory=list)  # it cannot be written

    def set(self, key: str, value: Any, comment: str = "") -> Any:
        """Record a guess. Returns the user's own value if there is one, else the guess."""
        self.lines[key] = Line(value, comment)
        return self.given.get(key, value)

    def get(self, key: str, default: Any = None) -> Any:
        line = self.lines.get(key)
        return self.given.get(key, line.value if line else default)

    def require(self, condition: str, section: str = "events") -> None:
        """Add to a section's filter, whatever else it holds."""
        before = self.get(key := f"{section}.where")
        self.given[key] = f"({before}) AND ({condition})" if before else condition

    def offer(self, doubt: str, condition: str, section: str = "events") -> None:
        """Name a filter that only the user can decide on."""
        is_named = any(self.quoted(condition) in warning for warning in self.warnings)
        if not is_named and condition not in self.get(f"{section}.where", "").replace('"', "'"):
            flag = "--where" if section == "events" else "--items-where"
            self.warnings.append(f"{doubt}: {flag} {self.quoted(condition)}")

    @staticmethod
    def quoted(condition: str) -> str:
        """For a shell, which would run what is between backticks in double quotes."""
        is_plain = not set('`$"\\!') & set(condition)
        return f'"{condition}"' if is_plain else shlex.quote(condition.replace("'", '"'))

    def _tree(self) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        replaced = tuple(f"{key}." for key in self.given)  # a given section replaces its keys
        lines = {key: line for key, line in self.lines.items() if not key.startswith(replaced)}
        for key, line in (lines | {k: Line(v) for k, v in self.given.items()}).items():
            *sections, last = key.split(".")
            branch = tree
            for name in sections:
                branch = branch.setdefault(name, {})
            branch[last] = line
        return tree

    def content(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.as_yaml()))

    def as_yaml(self) -> str:
        return HEADING + "".join(f"{line}\n" for line in _written(self._tree(), ""))


def _written(tree: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for key, each in tree.items():
        if isinstance(each, dict):
            lines += [f"{indent}{key}:", *_written(each, f"{indent}  ")]
            continue
        text = f"{indent}{key}: {_scalar(each.value)}"
        comment = "".join(letter if letter.isprintable() else " " for letter in each.comment)
        lines.append(f"{text:40}  # {comment}" if comment else text)
    return lines


def _scalar(value: Any) -> str:
    """Format a value as one line of YAML, quoted where it would be misread."""
    if isinstance(value, str) and not value.isprintable():
        return json.dumps(value)
    return yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, width=1 << 30, sort_keys=False
    )[1:-2]
