"""Measures Warren beside a peer broker: `python -m bench --help`, or `make bench`."""
