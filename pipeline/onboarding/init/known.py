"""Recognise well-known data sets, whose folders hold events, items and users side by side."""

from pathlib import Path

KNOWN_SETS = (
    {"events": "u.data", "items": "u.item", "users": "u.user"},
    {"events": "ratings.dat", "items": "movies.dat", "users": "users.dat"},
    {"events": "ratings.csv", "items": "movies.csv"},
    {"events": "*review.json*", "items": "*business.json*"},
    {"events": "events.*", "items": "items.*", "users": "users.*"},
    {"events": "events", "items": "items.*", "users": "users.*"},
)


def files_of_known_set(source: str) -> dict[str, str]:
    folder = Path(source).expanduser()
    for patterns in KNOWN_SETS if folder.is_dir() else ():
        found = {section: list(folder.glob(pattern)) for section, pattern in patterns.items()}
        if len(found["events"]) == 1:
            return {section: str(paths[0]) for section, paths in found.items() if len(paths) == 1}
    return {"events": source}
