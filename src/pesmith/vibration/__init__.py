"""Anharmonic vibrations. Energies here are in cm-1, and coordinates are dimensionless normal coordinates q."""
