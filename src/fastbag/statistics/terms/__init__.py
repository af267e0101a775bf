"""What a statistic provides, and the pipeline that runs it on tiles of counts."""
