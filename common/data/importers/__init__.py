"""From a public data set, as it is distributed, to a manifest."""
