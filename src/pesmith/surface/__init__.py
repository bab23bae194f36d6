"""Potential energy surfaces: fitting them, judging them, storing them and using them."""
