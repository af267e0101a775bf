"""A grower for squared error, and so also for the Gini index of two classes. All its sums are doubles.

An entry is the number of a row. A gain here is the decrease in the sum of squares, divided by the node's weight.
"""
