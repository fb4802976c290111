"""Release zips, ONNX files and the MONAI Label app."""
