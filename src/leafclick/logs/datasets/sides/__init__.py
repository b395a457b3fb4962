"""Side tables: more columns for each user or item, which change as a model is updated."""
