"""An agent's working files and transcript: reading them, keeping them and putting them back."""
