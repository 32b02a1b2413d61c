"""The formats of an image (tars, whiteouts, OCI documents and archives), and the Docker engine."""
