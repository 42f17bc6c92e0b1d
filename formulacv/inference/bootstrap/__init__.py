"""The bootstrap of rows, clusters or blocks, and the wild cluster bootstrap."""

from formulacv.inference.bootstrap.resampling import boot

__all__ = ["boot"]
