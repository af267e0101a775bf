"""The general grower, and the steps that follow any growth: joining parts, pruning and finishing."""
