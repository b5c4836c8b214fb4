"""Finding room for a unit: free room, room that evictions would make, and room that time will."""
