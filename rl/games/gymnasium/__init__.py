"""Any gymnasium environment whose actions can be counted."""
