"""What the judges of photographs and of mammograms share."""
