"""Compatibility of cards, drivers, CUDA, gcc, Python and frameworks: tables and pure rules."""
