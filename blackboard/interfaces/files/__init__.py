"""Files that users load: observations, tasks and drawers, read as people really save them."""
