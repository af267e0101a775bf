"""Statistics of counts, and summaries of their replicates."""
