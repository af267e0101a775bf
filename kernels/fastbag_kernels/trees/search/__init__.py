"""Finds a node's best split. `choice.DenseSearch` picks among the strategies, which all find the same split."""
