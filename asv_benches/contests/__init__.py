"""The table of contests. Importing it makes no data and imports no peer."""

from . import counts, forests

CONTESTS = [
    *counts.CONTESTS,
    *forests.CONTESTS,
]
