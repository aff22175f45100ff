/* Text inside HTML or XML. */
#pragma once
#include <stdio.h>

/* Any bytes come out as text that is safe in an element or a quoted attribute. */
void markup_write_text(FILE *out, const char *text);
