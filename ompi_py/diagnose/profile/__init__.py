"""The profile and the trace: starting them, and turning the ranks' records into a report and a file."""
