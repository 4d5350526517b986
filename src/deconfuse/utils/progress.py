"""Progress lines for long loops."""

import logging
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")
logger = logging.getLogger("deconfuse")


def track_progress(items: Collection[Item], description: str, log_interval: float = 10.0) -> Iterator[Item]:
    """Yield the items, and log the progress at most once per `log_interval` seconds."""
    start_time = last_log_time = time.monotonic()
    for completed_count, item in enumerate(items):
        if completed_count and (now := time.monotonic()) - last_log_time > log_interval:
            last_log_time = now
            logger.info(
                "%d of %d %s, about %.0f s left",
                completed_count,
                len(items),
                description,
                (now - start_time) * (len(items) / completed_count - 1),
            )
        yield item
