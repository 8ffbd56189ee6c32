/*
 * usage: outage-peer receive
 *        outage-peer inject|send connected|unconnected
 *
 * The two ends of tests/interop/provider_outage_test.sh, which meet through files in the working
 * folder. The sender prints "ready", and waits for the file "go". Then it injects messages and
 * closes at once, or it sends one message and prints after how many
 * milliseconds that has failed. The receiver checks the injected messages.
 */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tests/fabric/fixture.h"

enum {
	MESSAGES = 100,
	MESSAGE_BYTES = 4096,
	GREETING_TAG = 1
};

static void await_file(const char *path)
{
	for (int ms = 0; ms < TIMEOUT_MS && access(path, F_OK); ms++)
		usleep(1000);
	ok(access(path, F_OK));
}

static void receive_messages(void)
{
	char name[FI_NAME_MAX] = { 0 };
	size_t len = sizeof(name);
	FILE *file = fopen("address.new", "w");

	assert_non_null(file);
	ok(fi_getname(&a.ep->fid, name, &len));
	assert_int_equal(fwrite(name, sizeof(name), 1, file), 1);
	ok(fclose(file));
	ok(rename("address.new", "address"));
	for (int i = 0; i < MESSAGES; i++) {
		ok(fi_recv(a.ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
		assert_int_equal(expect_completion(a.rx).len, MESSAGE_BYTES);
		assert_memory_equal(b.bytes, a.bytes + i, MESSAGE_BYTES);
	}
	printf("received %d messages\n", MESSAGES);
}

static void prepare_to_send(bool connects)
{
	char name[FI_NAME_MAX];

	await_file("address");

	FILE *file = fopen("address", "r");

	assert_non_null(file);
	assert_int_equal(fread(name, sizeof(name), 1, file), 1);
	ok(fclose(file));
	assert_int_equal(fi_av_insert(a.av, name, 1, NULL, 0, NULL), 1);
	if (connects) {
		ok(fi_tsend(a.ep, NULL, 0, NULL, PEER, GREETING_TAG, NULL));
		expect_completion(a.tx);
	}
	puts("ready");
	await_file("go");
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void time_failing_send(void)
{
	long start_ms = now_ms();

	ok(fi_send(a.ep, a.bytes, MESSAGE_BYTES, NULL, PEER, NULL));
	expect_error(a.tx, FI_ECONNABORTED, "stopped answering");
	printf("failed after %ld ms\n", now_ms() - start_ms);
}

static void inject_messages(void)
{
	for (int i = 0; i < MESSAGES; i++)
		ok(fi_inject(a.ep, a.bytes + i, MESSAGE_BYTES, PEER));
	puts("closing");
}

static char **arguments;

static void play_role(void **state)
{
	open_side(&a);
	if (!strcmp(arguments[0], "receive")) {
		receive_messages();
		return;
	}
	prepare_to_send(!strcmp(arguments[1], "connected"));
	if (!strcmp(arguments[0], "inject"))
		inject_messages();
	else
		time_failing_send();
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = { fixture_test(play_role) };

	if (argc < 2 || argc != (strcmp(argv[1], "receive") ? 3 : 2))
		return 2;
	arguments = argv + 1;
	setlinebuf(stdout);
	return fixture_run(tests, COUNT(tests), argv + argc);
}
