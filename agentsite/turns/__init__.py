"""Runs sessions' turns, and holds the actions through which people affect them."""
