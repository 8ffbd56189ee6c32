/*
 * The devices' tree as real files, below the working folder, which stands for /sys. A failure in
 * any function here ends the process.
 */
#ifndef VERBS_PROVIDER_EXPORT_FILES_H
#define VERBS_PROVIDER_EXPORT_FILES_H

#include "verbs_provider/entry.h"

struct sn_export {
	const struct sn_tree *tree;
	char (*texts)[SN_TEXT_BYTES]; /* what each node's file has, or "" if there is no file */
	bool *is_hidden; /* whether each node is the top folder of a removed device, or lies in one
			  */
};

/* Create the folders, the links and the files of @tree, and return what is needed to update them.
 */
struct sn_export sn_export_create(const struct sn_tree *tree);

/* Take the folders of removed devices out of the tree, put the others back, and replace each file
 * of @export whose text has changed. A reader gets the old text or the new one.
 */
void sn_export_update(struct sn_export *export);

/* Print that @action has failed on @object with errno, and end the process. */
_Noreturn void sn_export_die(const char *action, const char *object);

#endif
