"""How many subtypes the data support, by cross-validation."""
