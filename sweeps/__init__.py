"""The spec, the search, the Tune trainable and the sweep directory."""
