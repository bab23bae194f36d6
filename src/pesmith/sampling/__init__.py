"""Single points: levels of theory, the run folder, workers, and the choice of geometries."""
