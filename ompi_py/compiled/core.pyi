ENTRY: int
