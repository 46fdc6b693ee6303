"""What the rows run in other processes, from a copy in a scratch project."""
