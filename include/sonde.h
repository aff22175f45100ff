/* Marks, pauses and zones for programs measured by Sonde. MIT licence.
 *
 * This header is all there is: it needs no library, works in C and C++, and does nothing when the program is not
 * being measured. */
#ifndef SONDE_H
#define SONDE_H

enum { SONDE_MARK_ = 1, SONDE_PAUSE_, SONDE_RESUME_, SONDE_ZONE_BEGIN_, SONDE_ZONE_END_ };

#endif
