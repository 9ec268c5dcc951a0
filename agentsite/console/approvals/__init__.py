"""Approval requests: the inbox, its notices and its audit."""
