"""Chest CT: the voxels around a point, the checks on them, and crops for the networks."""
