"""Tables and figures, made from the stored rows alone."""
