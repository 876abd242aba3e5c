"""Hallucination benchmarks for lmms-eval."""

__version__ = "0.2.0"
