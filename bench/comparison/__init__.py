"""What compare.py and sweep.py use to launch the benchmarks and judge them. It runs outside any job."""
