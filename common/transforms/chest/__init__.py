"""A whole chest CT: its lungs, the views in which nodules are searched for, and training scenes."""
