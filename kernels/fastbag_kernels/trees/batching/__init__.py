"""What `ClassificationBuilder` and `RegressionBuilder` share. Both grow the trees of `TreeBuilder`.

A node is a range of *entries*, which are int32 that stand for rows. Large nodes are searched one at a time, with
histograms. Small ones wait in queues, and are sorted and swept many at a time.
"""
