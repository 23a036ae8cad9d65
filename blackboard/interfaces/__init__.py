"""Ways in besides Python. They translate, and hold no rules."""
