"""`AsyncClient`: the shell for asyncio. A client belongs to the event loop that first uses it."""
