"""Click logs: declaring, reading, simulating and splitting them."""
