"""One module for each file format that pesmith reads or writes."""
