#include "cli/exercise/files.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

#define BEGIN_MARK "/* BEGIN SOLUTION */"
#define END_MARK "/* END SOLUTION */"

struct sn_path sn_path_join(const char *folder, const char *name, const char *suffix)
{
	struct sn_path path;

	if (snprintf(path.text, PATH_MAX, "%s/%s%s", folder, name, suffix) >= PATH_MAX)
		sn_cli_die("the path %.200s... is too long", folder);
	return path;
}

struct sn_path sn_installed_file(const char *folder, const char *name, const char *suffix)
{
	char *found = sn_cli_private_file(sn_path_join(folder, name, suffix).text);
	struct sn_path path;

	snprintf(path.text, sizeof(path.text), "%s", found);
	free(found);
	return path;
}

struct sn_path sn_student_file(const struct sn_exercise *exercise)
{
	struct sn_path path;

	snprintf(path.text, sizeof(path.text), "%s.%s", exercise->name,
		 exercise->questions ? "txt" : "c");
	return path;
}

static FILE *open_for_reading(const char *path)
{
	FILE *file = fopen(path, "re");

	if (!file)
		sn_cli_die("cannot read %s: %m", path);
	return file;
}

FILE *sn_open_solution(const struct sn_exercise *exercise)
{
	return open_for_reading(
		sn_installed_file("exercises", sn_student_file(exercise).text, "").text);
}

FILE *sn_open_student_file(const struct sn_exercise *exercise)
{
	struct sn_path path = sn_student_file(exercise);
	char start[3] = { 0 };
	FILE *file;

	if (access(path.text, F_OK) && errno == ENOENT)
		sn_cli_die("this folder has no %s; go to the folder that has it, or start the "
			   "exercise with: softnic exercise %s",
			   path.text, exercise->name);
	file = open_for_reading(path.text);
	if (!fread(start, 1, sizeof(start), file) && ferror(file))
		sn_cli_die("cannot read %s: %m", path.text);
	if (!memcmp(start, "\xff\xfe", 2) || !memcmp(start, "\xfe\xff", 2))
		sn_cli_die("%s is saved as UTF-16; save it as UTF-8", path.text);
	if (memcmp(start, "\xef\xbb\xbf", 3) != 0 && fseek(file, 0, SEEK_SET))
		sn_cli_die("cannot read %s: %m", path.text);
	return file;
}

void sn_print_solution(const struct sn_exercise *exercise)
{
	FILE *solution = sn_open_solution(exercise);
	char line[LINE_MAX];

	while (fgets(line, sizeof(line), solution))
		if (!strstr(line, BEGIN_MARK) && !strstr(line, END_MARK))
			fputs(line, stdout);
	fclose(solution);
}

/* If @line begins the definition of a function, store the function's name in @name. */
static void note_function_name(const char *line, char name[LINE_MAX])
{
	const char *end = strchr(line, '('), *start = end;

	if (!isalpha((unsigned char)line[0]) || !end)
		return;
	while (start > line && !strchr(" *", start[-1]))
		start--;
	snprintf(name, LINE_MAX, "%.*s", (int)(end - start), start);
}

/* A marked part inside a function is indented, and gives way to a body that fails. */
static void write_without_code(FILE *to, FILE *from)
{
	char line[LINE_MAX], function[LINE_MAX] = "";
	bool is_in_solution = false;

	while (fgets(line, sizeof(line), from)) {
		note_function_name(line, function);
		if (!strcmp(line, "\t" BEGIN_MARK "\n"))
			fprintf(to,
				"\t/* Replace the next line with your code. */\n"
				"\tgive_up(\"%s() is not written yet\");\n",
				function);
		is_in_solution |= !!strstr(line, BEGIN_MARK);
		if (!is_in_solution)
			fputs(line, to);
		is_in_solution &= !strstr(line, END_MARK);
	}
}

static void write_without_answers(FILE *to, FILE *from)
{
	char line[LINE_MAX];

	while (fgets(line, sizeof(line), from)) {
		if (line[0] != '#' && strchr(line, ':'))
			fprintf(to, "%.*s:\n", (int)strcspn(line, ":"), line);
		else
			fputs(line, to);
	}
}

static void write_unchanged(FILE *to, FILE *from)
{
	for (int byte; (byte = getc(from)) != EOF;)
		putc(byte, to);
}

/* This closes @from. A partial file is removed, because the next attempt would keep it. */
static void create_file(const char *name, FILE *from, void (*write_contents)(FILE *to, FILE *from))
{
	FILE *to = fopen(name, "wxe");

	if (!to && errno != EEXIST)
		sn_cli_die("cannot create %s in this folder: %m", name);
	if (to) {
		write_contents(to, from);
		if (fflush(to) || ferror(to) || ferror(from) || fclose(to)) {
			int err = errno;

			unlink(name);
			sn_cli_die("cannot write %s: %s", name, strerror(err));
		}
	}
	printf(to ? "Created %s.\n" : "Kept %s, which was already here.\n", name);
	fclose(from);
}

void sn_copy_skeleton(const struct sn_exercise *exercise)
{
	create_file(sn_student_file(exercise).text, sn_open_solution(exercise),
		    exercise->questions ? write_without_answers : write_without_code);
}

void sn_copy_file(const char *path)
{
	create_file(basename(path), open_for_reading(path), write_unchanged);
}
