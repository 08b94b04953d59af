"""Circuits as versioned plain data: the schema, its values and the table of gates. Loading never evaluates text."""
