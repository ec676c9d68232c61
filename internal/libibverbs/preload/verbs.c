#include "objects.h"

struct verbena_device verbena_the_device;
