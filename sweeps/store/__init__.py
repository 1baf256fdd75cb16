"""The sweep directory: its files, where they are stored, its lock and its one writer."""
