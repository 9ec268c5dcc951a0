"""What happened in sessions: search, timeline, replay, forks and re-runs."""
