/* Some integrations spell the path this way. */
#include "../arm_nnfunctions.h"
