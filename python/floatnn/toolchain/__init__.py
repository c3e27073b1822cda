"""Finding compilers and emulators, and building C with them."""
