"""The table of contests. Importing it makes no data and imports no peer."""

from . import counts, errors, forests, latency, models, statistics, tables

CONTESTS = [
    *counts.CONTESTS,
    *forests.CONTESTS,
    *latency.CONTESTS,
    *statistics.CONTESTS,
    *errors.CONTESTS,
    *tables.CONTESTS,
    *models.CONTESTS,
]
