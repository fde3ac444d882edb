"""Says how often and for how long a request is tried, and tells the user of long waits."""

import logging

from turboloader._util.errors import printable

PAUSES = (0.1, 0.3, 0.9, 2.7, 5.0, 5.0)  # These are the most seconds before each retry.
PATIENCE_SECONDS = 600.0  # An outage of a store that has answered before may last so long.


def report_waiting(message: str) -> None:
    logging.getLogger("turboloader").warning("turboloader is %s", printable(message))
