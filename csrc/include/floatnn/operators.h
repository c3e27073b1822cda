/* The families of public operators, once per precision. */
#include "convolution.h"
#include "transpose_conv.h"
#include "dense.h"
#include "depthwise.h"
#include "pooling.h"
#include "movement.h"
#include "resize.h"
