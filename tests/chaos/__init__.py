"""Fault tests: a seeded simulation, real processes in network namespaces, and one checker for both."""
