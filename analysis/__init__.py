"""Sweep directories in; tables, regressions, figures and the report out."""
