"""Turns under way: watching them, and their controls."""
