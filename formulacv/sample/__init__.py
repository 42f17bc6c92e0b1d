"""The rows that models are fitted on, in memory or in Dask partitions."""
