/* Tells the changes in a diff from noise. docs/compare.md explains the method. */
#pragma once
#include "analysis/diff.h"

/* Sets the diff's drift, and each row's verdicts and evidence. */
void diff_judge(struct diff *diff);
