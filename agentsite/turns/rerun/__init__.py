"""Runs stored sessions against today's code, in memory and without running a tool."""
