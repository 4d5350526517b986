"""The division of a rule's sources or tiles among its jobs. The wildcard `part` has values such as `3_of_8`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

PARTITION_PATTERN = r"\d+_of_\d+"


def list_partitions(count: int) -> list[str]:
    """Return the wildcard values of `count` partitions."""
    return [f"{number}_of_{count}" for number in range(1, count + 1)]


def select_partition(items: np.ndarray, part: str) -> np.ndarray:
    """Return the contiguous slice of `items` that belongs to the partition `part`."""
    number, count = map(int, part.split("_of_"))
    return items[len(items) * (number - 1) // count : len(items) * number // count]
