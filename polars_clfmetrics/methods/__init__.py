"""One file for each public method, or small family."""
