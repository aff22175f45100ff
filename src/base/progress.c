#include "base/progress.h"

static progress_handler *_Atomic current_handler;

void progress_set_handler(progress_handler *handler)
{
    current_handler = handler;
}

void progress_report(const char *activity, uint64_t done, uint64_t total)
{
    progress_handler *handler = current_handler;
    if (handler)
        handler(activity, done, total);
}
