"""What the SQL toolkits share. `postgres`, `mysql` and `sqlite`, beside this, each add a driver.

A call passes from `_tools` or `_declared` to a `_driver.Database`, which each plugin implements.
Drivers borrow connections from the `_pool`, and hand back `_rows` that are JSON already.
"""
