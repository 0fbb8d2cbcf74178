"""The ways in which a primitive can be carried out."""
