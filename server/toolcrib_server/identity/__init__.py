"""Who a caller is, what their role names, and hiding their secrets."""
