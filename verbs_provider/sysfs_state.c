#include "verbs_provider/sysfs_state.h"

#include "softnic/device/interfaces.h"
#include "softnic/device/outage.h"
#include "softnic/device/port_query.h"
#include "softnic/device/rules.h"
#include "softnic/host/addresses.h"
#include "softnic/host/host_counters.h"
#include "softnic/os/clock.h"
#include "verbs_provider/lost_device.h"
#include "verbs_provider/ops.h"

enum {
	COUNTER_INTERVAL_MS = 1000
};

struct saved_state {
	bool is_port_down[SN_MAX_DEVICES];
	bool is_removed[SN_MAX_DEVICES];
	uint64_t next_outage_ns; /* when a rule next takes a device away or gives it back */
	struct sn_gid gids[SN_MAX_DEVICES][SN_MAX_GID_INDEXES];
	struct sn_host_counters counters;
};

static const struct saved_state *saved; /* NULL in every process but softnic-sysfs */

static int query_counters(struct sn_host_counters *counters)
{
	return sn_host_counters_query(sn_settings_port(&sn_config.settings),
				      &sn_config.settings.run_key, counters);
}

bool sn_sysfs_is_port_down(const struct sn_device_config *device)
{
	return saved ? saved->is_port_down[device->index] : sn_device_is_port_down(device);
}

bool sn_sysfs_is_removed(unsigned int index)
{
	return saved ? saved->is_removed[index] : !sn_listed_netlink_index(index);
}

struct sn_gid sn_sysfs_gid(const struct sn_device_config *device, unsigned int index)
{
	return saved ? saved->gids[device->index][index] : sn_device_gid(device, index);
}

int sn_sysfs_counters(const struct sn_device_config *device, struct sn_counters *counters)
{
	struct sn_host_counters present;
	int err = saved ? 0 : query_counters(&present);

	*counters = (saved ? &saved->counters : &present)->devices[device->index];
	return err;
}

static void read_outages(struct saved_state *state)
{
	sn_process_rules_update(NULL);
	state->next_outage_ns = SN_NEVER;
	for (unsigned int i = 0; i < sn_config.device_count; i++) {
		struct sn_outage outage = sn_outage_update(NULL, i, 0);

		state->is_removed[i] = outage.loss == SN_LOSS_REMOVAL;
		state->next_outage_ns = sn_min(state->next_outage_ns, outage.next_change_ns);
	}
}

/*
 * A process keeps the index of each address that it has seen. Whoever reads an index in a file
 * gives it to a new program, so the GIDs are numbered afresh, unless an interface has gone.
 */
static void read_ports(struct saved_state *state)
{
	static struct sn_gid_table tables[SN_MAX_DEVICES];
	struct sn_why why;
	bool is_loaded = sn_addresses_load(tables, &sn_config.settings, &why);

	for (unsigned int i = 0; i < sn_config.device_count; i++) {
		state->is_port_down[i] = sn_device_is_port_down(&sn_config.devices[i]);
		if (!is_loaded)
			sn_interfaces_copy_table(&sn_config.devices[i], &tables[i]);
		for (unsigned int index = 0; index < SN_MAX_GID_INDEXES; index++)
			state->gids[i][index] = sn_gids_listed_entry(&tables[i], index);
	}
}

/* Counters change only while a device is open. A daemon that does not answer is asked again. */
static struct sn_tree_reading read_counters(struct saved_state *state)
{
	struct sn_host_counters counters;

	if (query_counters(&counters))
		return (struct sn_tree_reading){ .next_ms = COUNTER_INTERVAL_MS };

	bool has_counted =
		memcmp(counters.devices, state->counters.devices, sizeof(counters.devices)) != 0;

	state->counters = counters;
	return (struct sn_tree_reading){ has_counted,
					 counters.open_count ? COUNTER_INTERVAL_MS : -1 };
}

struct sn_tree_reading sn_sysfs_read_state(bool includes_ports)
{
	static struct saved_state state;
	struct sn_tree_reading reading = read_counters(&state);

	saved = &state;
	sn_config.only_observes = true;
	if (includes_ports || sn_clock_ns() >= state.next_outage_ns) {
		read_outages(&state);
		read_ports(&state);
		reading.may_have_changed = true;
	}
	if (state.next_outage_ns != SN_NEVER) {
		uint64_t left_ns =
			state.next_outage_ns - sn_min(sn_clock_ns(), state.next_outage_ns);

		reading.next_ms =
			(int)sn_min(left_ns / SN_MS_NS + 1, (uint64_t)COUNTER_INTERVAL_MS);
	}
	return reading;
}
