#include "world.c"
