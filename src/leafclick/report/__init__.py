"""The report. Its sentences and figures all come from the results."""
