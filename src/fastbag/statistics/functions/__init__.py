"""Users' own functions as statistics."""
