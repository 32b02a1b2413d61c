"""A lock's bill of materials, in CycloneDX."""
