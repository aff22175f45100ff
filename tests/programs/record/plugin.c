#include "spin.h"

SPINNER(NAME)

void run(void)
{
    NAME(250);
}
