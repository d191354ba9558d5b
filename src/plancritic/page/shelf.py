"""The only files that the page serves: its latest clips and pictures, in a folder of its own."""

import secrets
import shutil
import threading
from collections import deque
from pathlib import Path

_MOST_FILES = 600


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        self._places: deque[Path] = deque()

    def put(self, name: str, content: bytes) -> str:
        """The file's path, which nobody can guess, and which says nothing of where it came from."""
        (place := self.folder / secrets.token_hex(16)).mkdir()
        (place / name).write_bytes(content)
        with self._lock:
            self._places.append(place)
            if len(self._places) > _MOST_FILES:
                shutil.rmtree(self._places.popleft(), ignore_errors=True)
        return str(place / name)
