"""lmms-eval wrappers over the engine, and recipes for the paper's models."""
