"""`run_each.py IMPL NAME...`: runs those benchmarks briefly, and prints their figures."""

import json

from start import IMPL, NAMES, options
from suite.catalog import find

figures = {}
for name in NAMES:
    benchmark = find(name, IMPL)
    job, results = benchmark.begin(IMPL, options(benchmark))
    figures[name] = [result.metrics[column] for result in results for column in benchmark.columns]
print(json.dumps(figures))
