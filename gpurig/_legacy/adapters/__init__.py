"""Functions and classes with the signatures of earlier releases, written on the present ones."""
