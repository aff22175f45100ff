#include "base/duration.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool duration_parse(const char *text, uint64_t plain_scale, uint64_t *ns)
{
    const struct {
        const char *suffix;
        double ns;
    } units[] = {{"", (double)plain_scale},
                 {"ns", 1},
                 {"us", 1e3},
                 {"µs", 1e3},
                 {"ms", 1e6},
                 {"s", 1e9},
                 {"m", 60e9},
                 {"min", 60e9},
                 {"h", 3600e9}};
    if (!isdigit((unsigned char)text[text[0] == '.']))
        return false;
    char *suffix;
    double number = strtod(text, &suffix);
    suffix += strspn(suffix, " ");
    for (size_t i = 0; i < ARRAY_COUNT(units); i++) {
        if (strcmp(suffix, units[i].suffix) == 0 && number * units[i].ns < 0x1p63) {
            *ns = (uint64_t)llround(number * units[i].ns);
            return true;
        }
    }
    return false;
}
