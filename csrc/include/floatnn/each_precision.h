/* Includes the header named by FLOATNN_TEMPLATE once for each enabled precision.
 * A template sees FLOATNN_BITS, FLOATNN_REAL, FLOATNN_TYPED and FLOATNN_TYPED_AS. */

#ifndef FLOATNN_TYPED
#define FLOATNN_PASTE(prefix, bits, suffix) prefix##bits##suffix
#define FLOATNN_JOIN(prefix, bits, suffix) FLOATNN_PASTE(prefix, bits, suffix)
#define FLOATNN_REAL FLOATNN_JOIN(float, FLOATNN_BITS, _t)
#define FLOATNN_TYPED(name) FLOATNN_JOIN(name##_f, FLOATNN_BITS, )
#define FLOATNN_TYPED_AS(prefix, suffix) FLOATNN_JOIN(prefix##_f, FLOATNN_BITS, suffix)
#endif

/* The library's own sources are compiled with FLOATNN_BITS set. */
#pragma push_macro("FLOATNN_BITS")
#undef FLOATNN_BITS

#if ARM_NN_ENABLE_F32
#define FLOATNN_BITS 32
#include FLOATNN_TEMPLATE
#undef FLOATNN_BITS
#endif

#if ARM_NN_ENABLE_F16
#define FLOATNN_BITS 16
#include FLOATNN_TEMPLATE
#undef FLOATNN_BITS
#endif

#pragma pop_macro("FLOATNN_BITS")
#undef FLOATNN_TEMPLATE
