"""VolumeRestrictions, NodeVolumeLimits, VolumeBinding and VolumeZone, and the state that they share."""
