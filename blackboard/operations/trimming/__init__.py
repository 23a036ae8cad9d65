"""Trimming: moving old history to cold storage, so that the log and every index shrink."""
