"""What compare.py uses to launch the benchmarks and judge them. Needs only the standard library."""
