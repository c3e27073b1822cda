"""`python -m floatnn` is the `floatnn` command."""

from floatnn.cli import main

main()
