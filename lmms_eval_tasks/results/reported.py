"""Figures as the papers report them. None of them was measured by this project."""

from pathlib import Path

TABLES = Path(__file__).with_name("published")
