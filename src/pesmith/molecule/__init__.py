"""Molecules: their data and its check, bonds, symmetry and descriptors."""
