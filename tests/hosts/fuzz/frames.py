"""Data frames that hold the same cells in each library, under that library's own column types."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl

LEVELS = [f"level {k}" for k in range(500, -1, -1)]
EPOCH = dt.datetime(1969, 12, 1)

# For each kind of column: the cell for an integer code, and the column's type in pandas and in Polars.
COLUMNS = {
    "float": (lambda k: k / 8, "float64", pl.Float64),
    "integer": (lambda k: k * 2**53, "Int64", pl.Int64),
    "flag": (lambda k: k > 0, "boolean", pl.Boolean),
    "decimal": (lambda k: Decimal(k) / 4, object, pl.Decimal(9, 2)),
    "date": (lambda k: EPOCH.date() + dt.timedelta(40 * k), object, pl.Date),
    "datetime": (lambda k: EPOCH + dt.timedelta(12 * k, 0, k % 2), "datetime64[ns]", pl.Datetime("us")),
    "zoned datetime": (
        lambda k: EPOCH.replace(tzinfo=dt.UTC) + dt.timedelta(hours=k),
        "datetime64[us, Asia/Tokyo]",
        pl.Datetime("ns", "Asia/Tokyo"),
    ),
    "duration": (lambda k: dt.timedelta(hours=k - 2), "timedelta64[ns]", pl.Duration("ms")),
    "time of day": (lambda k: dt.time(k // 60, k % 60), object, pl.Time),
    "ordered category": (LEVELS.__getitem__, pd.CategoricalDtype(LEVELS, ordered=True), pl.Enum(LEVELS)),
    "date as text": (lambda k: str(EPOCH.date() + dt.timedelta(k)), "string", pl.String),
    "digits": (str, "string", pl.String),
    "text": (LEVELS.__getitem__, "string", pl.String),
    "category": (LEVELS.__getitem__, "category", pl.Categorical),
}
CATEGORICAL = "digits", "text", "category"  # These need kernels of their own.


def draw_cells(draw, kind):
    """A column as a list, with None for each missing value."""
    codes = draw.labels(3, 1, 2, 40, 70, 500)
    is_missing = draw.rng.random(draw.n) < draw.one(0.2, 0, 0, 0, 1)
    make_cell = COLUMNS[kind][0]
    return [None if gap else make_cell(code) for code, gap in zip(codes.tolist(), is_missing, strict=True)]


def draw_frames(draw, kinds):
    """A pandas frame, a Polars frame and an Arrow table. The dollars in their names could upset Matplotlib."""
    in_pandas, in_polars = {}, {}
    for k, kind in enumerate(kinds):
        name, cells, (_, pandas_type, polars_type) = f"${k} {kind}$", draw_cells(draw, kind), COLUMNS[kind]
        in_pandas[name] = pd.Series(np.array(cells, object), dtype=object).astype(pandas_type)
        in_polars[name] = pl.Series(cells, dtype=polars_type)
    return pd.DataFrame(in_pandas), pl.DataFrame(in_polars), pl.DataFrame(in_polars).to_arrow()
