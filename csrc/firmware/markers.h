/* Called just before and after each kernel. The profiler measures what runs between them. */
#ifndef FLOATNN_FIRMWARE_MARKERS_H
#define FLOATNN_FIRMWARE_MARKERS_H

void m55cost_begin(void);
void m55cost_end(void);

#endif
