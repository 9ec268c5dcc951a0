"""A session's files and exports, and what apps remember about a user."""
