"""The uncertainty of an ensemble: the sampling error of its predictions, and quantiles of the response."""
