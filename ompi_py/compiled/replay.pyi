from collections import Counter

replayed: Counter[str]
