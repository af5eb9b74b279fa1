"""Named locks across processes. A lock ends with its process."""

import fcntl
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import ClassVar

# Steps share this lock, and commands that delete files hold it alone.
IN_USE = "in-use"
# Held to change the ledger, or what follows it.
PRODUCTION = "production"


class Locks(ABC):
    @abstractmethod
    def hold(
        self, name: str, shared: bool = False, wait: bool = True
    ) -> AbstractContextManager[None]:
        """Hold a lock for a block; its holder may take it again.

        Without `wait`, a lock that is taken raises BlockingIOError.
        """

    @abstractmethod
    def discard(self, pattern: str) -> None:
        """Remove what is left of the locks that match a glob, which nobody will take again."""

    @abstractmethod
    def require_held(self) -> None:
        """Raise if this thread has lost a lock that it took. Call just before a commit."""


class FileLocks(Locks):
    _held: ClassVar[set[tuple[int, Path]]] = set()

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def hold(self, name: str, shared: bool = False, wait: bool = True) -> Iterator[None]:
        path = self._folder / f"{name}.lock"
        if (holder := (threading.get_ident(), path)) in self._held:
            yield
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        with path.open("r" if shared and path.exists() else "a+") as file:
            mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(file, mode if wait else mode | fcntl.LOCK_NB)
            self._held.add(holder)
            try:
                yield
            finally:
                self._held.remove(holder)

    def discard(self, pattern: str) -> None:
        for path in self._folder.glob(f"{pattern}.lock"):
            path.unlink()

    def require_held(self) -> None:
        pass  # such a lock lasts as long as its process
