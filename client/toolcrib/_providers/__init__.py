"""Tools for model providers. `toolcrib.providers` has the public names.

On the way out, `outline` reads a tool's schema into a graph and `schemas` writes that in a
provider's dialect. On the way back, `arguments` undoes the renaming, `running` makes the calls and
`answers` words the results. `adapter` joins these, and each provider's module adds its own shapes.
"""
