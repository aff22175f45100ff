/* The page's script and style sheet, which cmake/web.cmake makes from web/ during the build. */
#pragma once
#include "base/cursor.h"

struct web_asset {
    struct bytes text;
    uint8_t sha256[32];
};

extern const struct web_asset web_script, web_style;
