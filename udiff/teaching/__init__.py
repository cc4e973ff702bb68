"""Tools that show a derivative being computed, and find what is wrong with one."""
