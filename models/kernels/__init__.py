"""Building blocks for the hot loops: compiling, vector arithmetic, random numbers and splines."""
