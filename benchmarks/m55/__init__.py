"""Estimated cycles, code size and stack depth on Cortex-M55."""
