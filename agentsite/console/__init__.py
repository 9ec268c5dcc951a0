"""The admin site, where staff watch and operators decide and control."""
