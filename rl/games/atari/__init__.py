"""Atari games, on the emulator itself."""
