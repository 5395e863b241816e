#include "fp16.h"
