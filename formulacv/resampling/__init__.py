"""R's random stream and the fold schemes. They deal in row numbers only."""
