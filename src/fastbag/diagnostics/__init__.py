"""Why an ensemble helps, whether it is worth its cost, and how to set it."""
