"""A grower for the Gini index of two classes, on rows without weights. It grows the same trees as `TreeBuilder`.

All its sums are counts, so a row of the bag takes 4 bytes and a code one or two. Large nodes are searched one at a
time, with histograms. Small ones wait in queues, and are searched many at a time.
"""
