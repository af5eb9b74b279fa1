"""A draft config: guessed values with comments, which the user's flags override."""

import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from pipeline.config.sources import Events

HEADING = (
    "# Written by `nightrec init`. Paths are relative to this file; docs/config.md has every key.\n"
)

SOURCE_KEY = re.compile(rf"(?<![\w/.])events\.(?=({'|'.join(Events.model_fields)})\b)")


class Line(NamedTuple):
    value: Any
    comment: str = ""


@dataclass
class Draft:
    given: dict[str, Any]
    keeps_ids: bool = False  # no id is normalised unasked
    source: str = ""  # the name of its source of events, if that is one of several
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

    def of_source(self, name: str, is_first: bool) -> "Draft":
        """A draft for one of several sources, whose keys it calls `events`.

        Flags for those keys are the first source's.
        """
        own = f"events[{name}]."
        given = {k: v for k, v in self.given.items() if is_first or not k.startswith("events.")}
        given |= {k.replace(own, "events."): v for k, v in given.items() if k.startswith(own)}
        lines = {k: v for k, v in self.lines.items() if not k.startswith("events")}
        given = {k: v for k, v in given.items() if not k.startswith("events[")}
        return Draft(given, self.keeps_ids, name, lines | {"events.name": Line(name)})

    def adopt(self, part: "Draft") -> None:
        """Take in what was found of one source."""

        def renamed(text: str) -> str:
            return SOURCE_KEY.sub(f"events[{part.source}].", text)

        types = part.get("clicks.types", {}) | self.get("clicks.types", {})
        self.given = {k: v for k, v in self.given.items() if not k.startswith("events.")}
        self.given |= {renamed(k): v for k, v in part.given.items() if k.startswith("events.")}
        self.lines |= {renamed(key): line for key, line in part.lines.items()}
        if "clicks.types" in part.lines:
            self.given.pop("clicks.types", None)
            self.set("clicks.types", types, part.lines["clicks.types"].comment)
        self.found += part.found
        self.warnings += [f"{part.source}: {renamed(each)}" for each in part.warnings]
        self.errors += [f"{part.source}: {renamed(each)}" for each in part.errors]

    def offer(self, doubt: str, condition: str, section: str = "events") -> None:
        """Name a filter that only the user can decide on."""
        flag = f"{'--where' if section == 'events' else '--items-where'} {self.quoted(condition)}"
        if self.source:
            flag = f"--set {shlex.quote(f'events[{self.source}].where={json.dumps(condition)}')}"
        is_named = any(flag in warning for warning in self.warnings)
        if not is_named and condition not in self.get(f"{section}.where", "").replace('"', "'"):
            self.warnings.append(f"{doubt}: {flag}")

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
        sources = [tree[key] for key in tree if key.startswith("events[")]
        return {key.partition("[")[0]: sources if "[" in key else tree[key] for key in tree}

    def content(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.as_yaml()))

    def as_yaml(self) -> str:
        return HEADING + "".join(f"{line}\n" for line in _written(self._tree(), ""))


def _written(tree: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for key, each in tree.items():
        if isinstance(each, list):
            lines.append(f"{indent}{key}:")
            for first, *rest in (_written(source, f"{indent}    ") for source in each):
                lines += [f"{indent}  - {first.lstrip()}", *rest]
            continue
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
