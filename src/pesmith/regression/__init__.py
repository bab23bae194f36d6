"""Learning a function from its values and slopes. Arrays in, arrays out."""
