#include "render/markup.h"

#include "render/text.h"

void markup_write_text(FILE *out, const char *text)
{
    AUTO_VECTOR struct buffer storage = {};
    for (const char *next = text_made_safe(text, &storage); *next; next++) {
        /* U+FFFE and U+FFFF are valid UTF-8, but XML forbids them. */
        if (strncmp(next, "\xef\xbf\xbe", 3) == 0 || strncmp(next, "\xef\xbf\xbf", 3) == 0) {
            fputs("&#xfffd;", out);
            next += 2;
        } else if (strchr("<>&\"'", *next)) {
            fprintf(out, "&#%d;", *next);
        } else {
            putc_unlocked(*next, out);
        }
    }
}
