"""Reading a data file into typed columns, a response and design matrices."""
