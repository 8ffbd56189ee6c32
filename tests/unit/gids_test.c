/* How a GID table follows the addresses of its interface. */
#include <arpa/inet.h>

#include "softnic/core/gids.h"
#include "tests/harness/sim/expect.h"

static struct sn_gid_table table, present;

/* Addresses below 128 are IPv4, and the others IPv6. */
static struct sn_gid gid_of(uint8_t number)
{
	struct sn_gid gid = { .ifindex = 2, .ifname = "eth0" };

	inet_pton(AF_INET6, number < 128 ? "::ffff:192.0.2.0" : "2001:db8::", &gid.addr);
	gid.addr.s6_addr[15] = number;
	return gid;
}

/* Give the interface the addresses in @numbers, and return the table with a dash for a hole. */
static const char *after_update(const char *numbers)
{
	static char text[4 * SN_MAX_GIDS + 1];

	present = (struct sn_gid_table){ .ifname = "eth0" };
	for (char *end; *numbers; numbers = end)
		present.gids[present.count++] = gid_of(strtoul(numbers, &end, 10));
	sn_gids_update(&table, &present);
	text[0] = '\0';
	for (unsigned int i = 0; i < table.count; i++)
		snprintf(text + strlen(text), sizeof(text) - strlen(text),
			 sn_gids_is_used(&table, i) ? " %u" : " -", table.gids[i].addr.s6_addr[15]);
	return text + !!text[0];
}

static void the_first_two_indexes_wait_for_an_ipv4_address(NO_STATE)
{
	table = (struct sn_gid_table){ 0 };
	assert_string_equal(after_update("1 2 200"), "1 1 2 200");
	assert_string_equal(after_update("200"), "- - - 200");
	assert_null(sn_gids_find(&table, &in6addr_any));
	assert_string_equal(after_update("201 200"), "- - 201 200");
	assert_string_equal(after_update("3 201"), "3 3 201");
	assert_string_equal(after_update(""), "");
	table = (struct sn_gid_table){ 0 };
	assert_string_equal(after_update("200"), "200 200");
	assert_string_equal(after_update("1 200"), "200 200 1");
}

static void an_address_keeps_its_index_whatever_else_changes(NO_STATE)
{
	uint64_t seed = 1;

	table = (struct sn_gid_table){ 0 };
	for (int round = 0; round < 500; round++) {
		struct sn_gid_table before = table;

		present = (struct sn_gid_table){ .ifname = "eth0" };
		for (int number = 100; number < 100 + SN_MAX_GIDS - 2; number++)
			if (random_below(&seed, 4))
				present.gids[present.count++] = gid_of(number);
		sn_gids_update(&table, &present);
		for (const struct sn_gid *gid = present.gids; gid < present.gids + present.count;
		     gid++) {
			const struct sn_gid *was = sn_gids_find(&before, &gid->addr);
			const struct sn_gid *now = sn_gids_find(&table, &gid->addr);

			assert_true(now && (!was || was - before.gids == now - table.gids));
		}
		for (unsigned int i = 0; i < table.count; i++)
			assert_true(!sn_gids_is_used(&table, i) ||
				    sn_gids_find(&present, &table.gids[i].addr));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_two_indexes_wait_for_an_ipv4_address),
		cmocka_unit_test(an_address_keeps_its_index_whatever_else_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
