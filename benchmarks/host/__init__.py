"""Wall-clock time on this machine, beside other libraries, on one thread."""
