"""A grower for the Gini index, on rows that have no weights, or one for each of two classes.

All its sums are counts, so a row of the bag takes 4 bytes and a code one or two. Only the criterion, which is
`TwoClasses` or `SeveralClasses`, knows what the low byte of an entry means and how a cut is scored.
"""
