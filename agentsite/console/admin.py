"""Django imports this at start. Each module named here registers its pages."""
