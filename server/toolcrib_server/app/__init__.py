"""The commands, and starting, wiring and stopping a gateway."""
