"""From replicates to intervals, bands and p-values."""
