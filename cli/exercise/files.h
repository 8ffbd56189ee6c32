/*
 * An exercise's files, in the installation and in the student's folder.
 *
 * No skeleton is stored. It is made from the solution: by leaving out the lines between the marks
 * BEGIN SOLUTION and END SOLUTION in a C file, or the answers in a file of questions.
 */
#ifndef CLI_EXERCISE_FILES_H
#define CLI_EXERCISE_FILES_H

#include <limits.h>

#include "cli/exercise/catalog.h"

struct sn_path {
	char text[PATH_MAX];
};

/* Return the path @folder/@name@suffix. The command ends if that is too long. */
struct sn_path sn_path_join(const char *folder, const char *name, const char *suffix);

/* Return the path of the file @name@suffix in the installed @folder, or end the command. */
struct sn_path sn_installed_file(const char *folder, const char *name, const char *suffix);

/* Return the name of the file that the student edits. */
struct sn_path sn_student_file(const struct sn_exercise *exercise);

/* Open the solution of @exercise for reading. A failure ends the command. */
FILE *sn_open_solution(const struct sn_exercise *exercise);

/*
 * Open the student's file for reading, behind its byte order mark if it has one. The command ends
 * if the file is missing or is saved as UTF-16.
 */
FILE *sn_open_student_file(const struct sn_exercise *exercise);

/* Print the solution of @exercise to standard output. */
void sn_print_solution(const struct sn_exercise *exercise);

/* Create the skeleton of @exercise in the current folder, unless a file has its name. */
void sn_copy_skeleton(const struct sn_exercise *exercise);

/* Copy the file @path into the current folder, unless a file there has its name. */
void sn_copy_file(const char *path);

#endif
