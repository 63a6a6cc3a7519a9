"""Helpers with no knowledge of the gate: files, git, time, formatting and redaction.

Private interfaces in use: freezegun's `freeze_factories`, in `clock.py`.
"""
