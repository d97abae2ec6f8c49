"""Turns saved results into tables, verdicts and a plot."""
