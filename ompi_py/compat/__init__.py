"""Every private name or layout of another project that we touch.

Each module names the versions on which it was checked, tests what it assumes, and says what happens instead
where that does not hold.
"""
