"""MovieLens 100K and 1M, by GroupLens (Harper and Konstan, 2015), under their terms of use."""

import hashlib
import io
import logging
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from pipeline.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MovieLens:
    name: str
    url: str
    sha256: str
    files: tuple[str, str, str]  # ratings, films, users
    film_features: tuple[int, ...]

    def find_in(self, folder: Path) -> Path | None:
        """The folder that holds the files: this one, or the one that the archive unpacks to."""
        for candidate in (folder, folder / self.name):
            if all((candidate / file).is_file() for file in self.files):
                return candidate
        return None

    def download(self, folder: Path) -> Path:
        log.info("downloading %s", self.url)
        try:
            with urlopen(self.url, timeout=60) as response:
                content = response.read()
        except OSError as error:
            raise InputError(
                f"{self.url}: cannot be downloaded ({error}).\n"
                "Unpack a copy, and name its folder with --source."
            ) from None
        if (digest := hashlib.sha256(content).hexdigest()) != self.sha256:
            raise InputError(
                f"{self.url}: its SHA-256 is {digest}, not {self.sha256}.\n"
                "Try again, or unpack a copy that you trust and name its folder with --source."
            )
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
        return folder / self.name

    def config(self, folder: Path) -> dict[str, Any]:
        ratings, films, users = (str(folder.absolute() / file) for file in self.files)
        return {
            "name": self.name,
            "events": {"path": ratings, "columns": {"user": 0, "item": 1, "rating": 2, "time": 3}},
            "items": {
                "path": films,
                "encoding": "cp1252",
                "columns": {"item": 0, "title": 1},
                "features": list(self.film_features),
            },
            "users": {"path": users, "columns": {"user": 0}, "features": [1, 2, 3]},
        }


MOVIELENS = {
    each.name: each
    for each in (
        MovieLens(
            "ml-100k",
            "https://files.grouplens.org/datasets/movielens/ml-100k.zip",
            "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
            ("u.data", "u.item", "u.user"),
            tuple(range(5, 24)),
        ),
        MovieLens(
            "ml-1m",
            "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
            "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
            ("ratings.dat", "movies.dat", "users.dat"),
            (2,),
        ),
    )
}
