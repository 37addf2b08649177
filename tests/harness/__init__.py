"""Starts real `warren serve` processes for tests and benchmarks, and does to them what the world does."""

from harness.cluster import Cluster
from harness.node import Node
from harness.process import BINARY, Port, spawn, wait_until, warren

__all__ = ["BINARY", "Cluster", "Node", "Port", "spawn", "wait_until", "warren"]
