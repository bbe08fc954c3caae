"""Groups and cells: their counts, their rates and the gaps between them."""
