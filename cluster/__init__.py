"""Starting, joining and submitting to Ray."""
