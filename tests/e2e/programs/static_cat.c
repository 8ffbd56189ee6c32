/*
 * static-cat PATH...: print each file, and list each folder. The program is linked statically, so
 * that no preload reaches it, as none reaches a Go program.
 */
#include <dirent.h>
#include <stdio.h>

static int print_path(const char *path)
{
	DIR *folder = opendir(path);

	if (folder) {
		for (const struct dirent *entry; (entry = readdir(folder));)
			if (entry->d_name[0] != '.')
				puts(entry->d_name);
		return closedir(folder);
	}

	FILE *file = fopen(path, "r");

	if (!file)
		return -1;
	for (int byte; (byte = getc(file)) != EOF;)
		putchar(byte);
	return fclose(file);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (print_path(argv[i])) {
			perror(argv[i]);
			return 1;
		}
	}
	return 0;
}
