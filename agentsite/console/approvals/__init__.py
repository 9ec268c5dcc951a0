"""What waits for a person: the inbox, its notices and its audit."""
