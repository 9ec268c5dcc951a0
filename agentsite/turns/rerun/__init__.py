"""Runs a recorded session again, in memory and with its tool results taken from the record."""
