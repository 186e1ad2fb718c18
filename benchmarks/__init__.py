"""planrun beside its peers. Run `python -m benchmarks`; each group of cases is a module with a `report` function."""
