"""The two clients, as shells over one core.

The core does no I/O: `rpc` defines an operation, `operations` holds them, and `calls` has what is
particular to calling a tool. `blocking` and `aio` perform them. To add an RPC, write one function
in `operations` and name it in one line of each shell.
"""
