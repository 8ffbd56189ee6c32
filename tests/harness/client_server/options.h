/* The command line that all client-server test programs share. */
#ifndef TESTS_HARNESS_CLIENT_SERVER_OPTIONS_H
#define TESTS_HARNESS_CLIENT_SERVER_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

struct options {
	const char *device;    /* NULL for the first one */
	const char *host;      /* NULL on the server */
	const char *own_value; /* of the program's own option; NULL if it was not given */
	uint64_t seed;
	uint32_t size_bytes;
	uint32_t mtu_bytes; /* 0 if not given */
	uint16_t tcp_port;
	uint8_t gid_index;
	bool events;
};

/* What differs between programs. */
struct program {
	const char *own_option; /* the name of one more long option, which takes a value */
	uint32_t default_size_bytes;
	void (*print_help)(void); /* describes -s and the program's own option */
};

/* Parse @program's command line. Exits with status 2 if it is wrong, and with 0 after --help. */
struct options options_parse(const struct program *program, int argc, char **argv);

/* Print a printf message about a wrong command line, and exit with status 2. */
_Noreturn void options_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
