"""A fitted model: predicting, updating, saving, loading, explaining and exporting."""
