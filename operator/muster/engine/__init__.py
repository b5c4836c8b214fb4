"""The scheduling loop without its I/O: objects and the time go in, and decisions come out."""
