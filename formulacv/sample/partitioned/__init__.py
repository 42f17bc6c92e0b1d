"""A sample whose rows stay in the partitions of a Dask DataFrame. No other code knows of Dask."""
