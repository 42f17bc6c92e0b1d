"""Users' files and the shipped data sets, as DataFrames."""
