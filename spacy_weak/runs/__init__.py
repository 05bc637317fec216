"""Run a pipeline over a corpus on disk, shard by shard: locally, in processes or on Dask."""
