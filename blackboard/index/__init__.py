"""The fold, and the working index that it fills."""
