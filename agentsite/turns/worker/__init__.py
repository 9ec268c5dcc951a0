"""Runs leased sessions: claims them, renews their leases, and commits their steps."""
