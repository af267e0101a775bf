"""A statistic of each segment of `by`."""
