"""Code that runs only while floatnn is built or developed."""
