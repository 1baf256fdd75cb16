"""Games behind one interface: the compiled classic ones, Atari, and any of gymnasium."""
