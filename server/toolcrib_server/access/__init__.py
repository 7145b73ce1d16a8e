"""Who is calling, what they may do, and what they must not see."""
