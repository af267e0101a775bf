"""Bootstrap statistics and their intervals.

`calls` has the steps in order. `samples` checks the data, and `statistic` binds each statistic to it as terms. A
`plan` runs the terms on any range of resamples, `replicates` holds their values, and `result` reads `intervals` from
those, with `corrections` where units are few.
"""
