"""`Client`: the shell that blocks. One client may be shared by many threads."""
