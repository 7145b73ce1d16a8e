"""The ways in. Each door authenticates and translates; none decides anything."""
