"""The code that writes the generated parts of the manual."""
