#include "profile/naming.h"

#include <inttypes.h>

void profile_name_locations(struct profile *profile)
{
    for (size_t id = 0; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        if (location->frame_count)
            continue;
        AUTO_FREE char *name =
            memory_printf("%s+0x%" PRIx64, profile_module_name(profile, location->module), location->address);
        struct function function = {profile_intern(profile, name), location->module, .flags = FUNCTION_UNNAMED};
        profile_set_frames(profile, (uint32_t)id, &(struct frame){profile_function(profile, function)}, 1);
    }
}
