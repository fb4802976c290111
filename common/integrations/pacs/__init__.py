"""A DICOM node: it receives studies, reads each once it has gone quiet, and sends the results back."""
