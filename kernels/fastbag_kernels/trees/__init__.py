"""Exact CART on rows that have counts and weights. Start reading at `growth.TreeBuilder.grow`."""
