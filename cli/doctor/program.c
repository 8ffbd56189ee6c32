/* Whether the dynamic linker will put our preload into a program. The program is never run. */
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/doctor/doctor.h"
#include "cli/executable.h"

#define ok(...) sn_doctor_print_check(SN_HEALTH_OK, "program", __VA_ARGS__)
#define warn(...) sn_doctor_print_check(SN_HEALTH_WARN, "program", __VA_ARGS__)
#define fail(...) sn_doctor_print_check(SN_HEALTH_FAIL, "program", __VA_ARGS__)

enum {
	MAX_INTERPRETERS = 5
};

/* The program that a script's first line asks for, even by way of env. */
static const char *interpreter_of(struct sn_executable *script)
{
	char *rest;

	script->line[strcspn(script->line, "\n")] = '\0';

	const char *first = strtok_r(script->line + strlen("#!"), " \t", &rest);

	if (!first || strcmp(basename(first), "env") != 0)
		return first ? first : "/bin/sh";
	for (const char *word; (word = strtok_r(NULL, " \t", &rest));)
		if (word[0] != '-' && !strchr(word, '='))
			return word;
	return first;
}

/*
 * Return the words for what raises the privilege of @path, or NULL if nothing does. Set
 * *@takes_effect to whether it would raise this user's privilege here.
 */
static const char *privilege_of(const char *path, bool *takes_effect)
{
	struct stat status = { 0 };
	struct statvfs mount = { 0 };

	stat(path, &status);
	statvfs(path, &mount);

	bool is_setuid = status.st_mode & S_ISUID;
	bool is_setgid = (status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP);
	bool has_capabilities = getxattr(path, "security.capability", NULL, 0) > 0;
	bool changes_ids = (is_setuid && status.st_uid != getuid()) ||
			   (is_setgid && status.st_gid != getgid());

	*takes_effect = !(mount.f_flag & ST_NOSUID) &&
			((changes_ids && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1) ||
			 (has_capabilities && getuid()));
	if (has_capabilities)
		return "has file capabilities";
	return is_setuid ? "is setuid" : is_setgid ? "is setgid" : NULL;
}

static bool check_privilege(const struct sn_executable *file)
{
	bool takes_effect;
	const char *privilege = privilege_of(file->path, &takes_effect);

	if (privilege && takes_effect)
		return fail("%s %s, so it ignores LD_PRELOAD; run a copy made with cp, since "
			    "softnic needs no privilege",
			    file->path, privilege);
	if (privilege)
		return warn("%s %s. That has no effect here, but on a system where it takes "
			    "effect, LD_PRELOAD is ignored; run a copy made with cp",
			    file->path, privilege);
	if (!file->is_readable)
		return warn("%s cannot be read, so it may be static; ask its owner", file->path);
	return ok("%s is dynamically linked, and takes the preload", file->path);
}

static bool check_binary(const struct sn_executable *file)
{
	const char *fault = sn_executable_linking_fault(file);

	if (fault)
		return fail("%s %s", file->path, fault);
	if (!file->is_native)
		return fail("%s is for another architecture than this softnic; build both for the "
			    "same one",
			    file->path);
	if (file->linker[0] && strcmp(basename(file->linker), sn_own_linker_name()) != 0)
		return fail("%s is for another C library (%s) than this softnic; build both for "
			    "the same one",
			    file->path, file->linker);
	return check_privilege(file);
}

bool sn_doctor_check_program(const char *name)
{
	char interpreter[SN_FIRST_LINE_BYTES];

	for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
		struct sn_executable file = { 0 };

		if (!sn_cli_find_program(name, file.path))
			return fail("'%.300s' is not an executable file%s; install it, or give its "
				    "path",
				    name, strchr(name, '/') ? "" : " on PATH");
		sn_executable_read(&file);
		if (!file.is_readable)
			return check_privilege(&file);
		if (file.is_elf)
			return check_binary(&file);
		/* execvp() hands any other file to the shell. */
		snprintf(interpreter, sizeof(interpreter), "%s",
			 strncmp(file.line, "#!", 2) ? "/bin/sh" : interpreter_of(&file));
		name = interpreter;
		ok("%s is a script for %s; check the programs that it starts, too", file.path,
		   name);
	}
	return fail("more than %d scripts interpret one another; name a binary after #!",
		    MAX_INTERPRETERS);
}
