"""What the families share. ``routes.py`` says how a call is carried out: read that first."""
