"""Experts: each gives a verdict, evidence and a confidence on the claims that it can judge."""
