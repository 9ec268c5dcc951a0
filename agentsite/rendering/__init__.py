"""Safe HTML from what users, models and tools wrote. The chat and the console share it."""
