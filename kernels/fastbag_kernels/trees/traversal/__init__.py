"""Sends rows down fitted trees to their leaves."""
