/* The public float operators. floatnn/operators.h lists their families. */
#ifndef ARM_NNFUNCTIONS_FLT_H
#define ARM_NNFUNCTIONS_FLT_H

#include "arm_nn_types_flt.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FLOATNN_TEMPLATE "operators.h"
#include "floatnn/each_precision.h"

#ifdef __cplusplus
}
#endif

#endif
