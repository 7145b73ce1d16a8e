"""The record of what was done: writing it, and reading it back."""
