"""Writing files atomically, and the cache of simulated tables."""

import hashlib
import json
import os
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from ..models.likelihood import Arrays

CACHE_BYTES = 4 * 2**30
PARTIAL = ".hickfit-partial"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once the block has finished writing it."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{PARTIAL}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("HICKFIT_CACHE") or platformdirs.user_cache_dir("hickfit")) / "tables"


def cached(key: Mapping[str, Any], build: Callable[[], Arrays]) -> Arrays:
    """The arrays stored under a key, built anew if they are absent or fail the archive's checksum."""
    path = cache_folder() / f"{digest(key)[:40]}.npz"
    with (
        suppress(OSError, ValueError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file) as archive,
    ):
        stored = dict(archive)
        if sorted(stored.pop("names", [])) == sorted(stored) and stored:
            path.touch()
            return stored
    arrays = build()
    with suppress(OSError):  # a cache that cannot be written costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomically(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, names=list(arrays), **arrays)
        _evict(path.parent)
    return arrays


def _evict(folder: Path) -> None:
    """Delete the tables used longest ago, down to the cache's size."""
    files = [(path.stat(), path) for pattern in ("*.npz", f".*{PARTIAL}") for path in folder.glob(pattern)]
    size = 0
    for status, path in sorted(files, key=lambda pair: -pair[0].st_mtime):
        if (size := size + status.st_size) > CACHE_BYTES:
            path.unlink(missing_ok=True)
