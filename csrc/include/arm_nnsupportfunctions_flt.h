/* The float support functions. floatnn/support.h lists their families. */
#ifndef ARM_NNSUPPORTFUNCTIONS_FLT_H
#define ARM_NNSUPPORTFUNCTIONS_FLT_H

#include "arm_nn_types_flt.h"

/** The most taps a float16 Helium lane sums before its partial moves to float32. */
#define ARM_NN_F16_ACC_BLOCK (32)

/** The block length of the `_acc16` functions, whose sums never leave float16. */
#define ARM_NN_F16_ACC_BLOCK_NONE (INT32_MAX)

#ifdef __cplusplus
extern "C" {
#endif

#define FLOATNN_TEMPLATE "support.h"
#include "floatnn/each_precision.h"

#ifdef __cplusplus
}
#endif

#endif
