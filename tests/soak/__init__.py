"""`make soak`: faults at seeded random moments, against undisturbed runs. See docs/faults.md."""
