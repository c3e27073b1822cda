"""The structs, enums and macros of the C headers, under their C names."""

from floatnn._built.types import *  # noqa: F403
