/* Judging a run of an exercise by its packets. */
#ifndef CLI_EXERCISE_PACKETS_H
#define CLI_EXERCISE_PACKETS_H

#include "cli/exercise/catalog.h"
#include "softnic/util/log.h"

/*
 * Return whether the capture at @path has only requests that @exercise allows. If the program
 * @has_finished, the capture must also have each required kind. Otherwise @why says what is wrong.
 */
bool sn_packets_obey(const struct sn_exercise *exercise, const char *path, bool has_finished,
		     struct sn_why *why);

#endif
