"""The kinds of model that ifef audits. Each is reduced to tables of one prediction a row."""
