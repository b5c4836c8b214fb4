"""Reading the files that commands are given, with the line of every fault."""
