/* Some integrations spell the path this way. */
#include "../arm_nn_math_types_flt.h"
