#include "spin.h"

void NAME(void);

void NAME(void)
{
    SPIN(40);
}
