"""What a sweep is to do: the spec's keys, its space, overrides and presets."""
