"""What a trim may take from the agenda, and how the agenda is read around one."""
