"""A forest with a linear layer: fitting it, saving it, and using it."""
