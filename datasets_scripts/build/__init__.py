"""Build a benchmark from one's own media, by either paper's method."""
