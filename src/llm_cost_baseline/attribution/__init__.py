"""Separation of a branch's own changes from those of its base revision and of its tests."""
