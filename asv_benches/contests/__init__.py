"""The table of contests. Importing it makes no data and imports no peer."""

from . import (
    analysts,
    cluster,
    counts,
    errors,
    explanations,
    forests,
    inference,
    latency,
    members,
    metrics,
    models,
    options,
    real,
    statistics,
    survival,
    tables,
)

CONTESTS = [
    *counts.CONTESTS,
    *real.CONTESTS,
    *forests.CONTESTS,
    *options.CONTESTS,
    *survival.CONTESTS,
    *latency.CONTESTS,
    *statistics.CONTESTS,
    *analysts.CONTESTS,
    *inference.CONTESTS,
    *metrics.CONTESTS,
    *errors.CONTESTS,
    *tables.CONTESTS,
    *models.CONTESTS,
    *members.CONTESTS,
    *explanations.CONTESTS,
    *cluster.CONTESTS,
]
