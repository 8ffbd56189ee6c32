/* Checking the student's answers to the questions about a capture. */
#ifndef CLI_EXERCISE_ANSWERS_H
#define CLI_EXERCISE_ANSWERS_H

#include "cli/exercise/catalog.h"

/* Print a verdict on each answer in the student's file. Returns whether all of them are right. */
bool sn_check_answers(const struct sn_exercise *exercise);

#endif
