"""Graphs and chains of agents, tools and functions. They are written on the public Context alone."""
