"""The report of `hickfit replicate`."""

from .page import replication_files

__all__ = ["replication_files"]
