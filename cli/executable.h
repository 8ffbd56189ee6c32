/* What a program's file says about how it is linked. The program is never run. */
#ifndef CLI_EXECUTABLE_H
#define CLI_EXECUTABLE_H

#include <limits.h>
#include <stdbool.h>

enum {
	SN_FIRST_LINE_BYTES = 256 /* what Linux reads of a script */
};

struct sn_executable {
	char path[PATH_MAX];
	bool is_readable;
	char line[SN_FIRST_LINE_BYTES + 1];
	bool is_elf;
	bool is_truncated; /* It ends within its headers or a segment. */
	/* The rest is set only for an ELF file of this softnic's architecture. */
	bool is_native;
	char linker[PATH_MAX]; /* empty if it names none */
	bool has_own_libibverbs;
};

/* Fill in @file, which is zeroed apart from its @path. */
void sn_executable_read(struct sn_executable *file);

/* Return the file name, without a folder, of the dynamic linker that this softnic uses. */
const char *sn_own_linker_name(void);

/*
 * If @file is truncated, is static or has libibverbs.a linked in, return a sentence that says so
 * and gives the cure, and that is to follow the file's name. Otherwise return NULL.
 */
const char *sn_executable_linking_fault(const struct sn_executable *file);

#endif
