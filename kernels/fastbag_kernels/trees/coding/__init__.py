"""Turns a table into the integer codes that searches read, and finds what all trees can share."""
