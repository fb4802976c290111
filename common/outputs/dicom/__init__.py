"""Results as DICOM objects. This package needs highdicom, which is an extra, so it is imported only on demand."""
