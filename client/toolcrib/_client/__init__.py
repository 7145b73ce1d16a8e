"""The two clients, as shells over one core.

The core does no I/O. `rpc` defines an operation, each topic's module (`toolkits`, `admin` and their
like) holds some, and `calls` has what is particular to calling a tool. The shells, `blocking` and
`aio`, perform them. To add an RPC, write one function in its topic's module and name it in both
groups there: its signature and docstring become the public ones.
"""
