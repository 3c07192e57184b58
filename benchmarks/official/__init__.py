"""Our speed beside the official code, whose checkouts are arguments."""
