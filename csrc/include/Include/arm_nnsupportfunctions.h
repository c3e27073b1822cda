/* Some integrations spell the path this way. */
#include "../arm_nnsupportfunctions.h"
