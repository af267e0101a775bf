"""Resampling designs, and the functions that hand their draws to users."""
