"""The command line: it parses the flags, runs one analysis and delivers the results."""
