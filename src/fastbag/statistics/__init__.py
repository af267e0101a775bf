"""Bootstrap statistics and their intervals.

`samples` checks the data, and the `catalogue` turns each statistic into terms. A `plan` runs the terms on
any range of replicates, and a `result` reads `intervals` from them, with `corrections` where units are few.
"""
