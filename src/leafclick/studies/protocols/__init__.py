"""One file per kind of experiment. Each defines one subclass of `Study`."""
