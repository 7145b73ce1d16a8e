"""The code of a process that loads a plugin: a worker, or the one that describes it."""
