"""Files to arrays with geometry: CT volumes, 2D images and tables."""
