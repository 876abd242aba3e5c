"""Frames, images and audio out of files."""
