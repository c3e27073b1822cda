#include "firmware/markers.h"

/* The bodies differ, so that no tool merges the two. */

void m55cost_begin(void)
{
    __asm volatile("nop" ::: "memory");
}

void m55cost_end(void)
{
    __asm volatile("" ::: "memory");
}
