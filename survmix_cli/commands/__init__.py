"""One module for each command. Each takes a Job and returns named tables and figures."""
