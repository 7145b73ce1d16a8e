"""Resources and prompts.

Doors call `library.Library`. `collection` decides what a caller sees and may change, `shelves`
keeps each scope's entries in memory, `search` their index, and `rows` their place in the store.
"""
