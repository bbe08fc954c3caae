"""The predictions table, and all that an audit stores with it."""
