"""Dynamic Resource Allocation: devices from ResourceSlices, for the ResourceClaims of pods."""
