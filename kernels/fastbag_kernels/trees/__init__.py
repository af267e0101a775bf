"""Exact CART on count-weighted rows. `growth.grow` is the place to start reading."""
