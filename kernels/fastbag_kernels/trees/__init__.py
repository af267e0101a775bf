"""Exact CART on rows that have counts and weights. Start reading at `growth.builder.TreeBuilder.grow`."""
