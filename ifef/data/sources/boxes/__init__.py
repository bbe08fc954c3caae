"""Reading every annotated object of a dataset, and a detector's results, for an audit."""
