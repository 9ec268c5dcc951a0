"""Publishes what a turn does, and lets pages and API clients subscribe to it."""
