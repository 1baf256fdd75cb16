"""What compiled code is built from: objects shared with Python, pointers and short vectors."""
