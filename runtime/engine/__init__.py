"""The inside of a turn. Nothing here is public."""
