"""The paper's experiments: trials, the protocols that arrange them, and verdicts."""
