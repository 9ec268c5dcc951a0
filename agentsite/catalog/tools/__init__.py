"""Tools that come with the site."""
