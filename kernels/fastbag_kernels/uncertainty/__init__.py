"""How sure an ensemble is: the sampling error of its predictions, and quantiles of the response."""
