"""Each kind of data file, read to a sheet of cells."""
