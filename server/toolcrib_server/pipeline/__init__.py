"""The one way that a tool is called, whichever door the call came through."""
