"""Trees and stumps: their parameters, their fitting on counts, and their fitted form."""
