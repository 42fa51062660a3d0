"""`survmix init`: a first spec, guessed from a file's columns."""
