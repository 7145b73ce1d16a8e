"""Input schemas as models take them, and the way from a model's arguments back to the tool's."""
