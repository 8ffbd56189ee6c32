#include "softnic/device/port_query.h"

#include <stdlib.h>

#include "softnic/device/interfaces.h"
#include "softnic/device/outage.h"
#include "softnic/device/table.h"

/* An open device keeps the tables of all the others up to date too. */
static void reload_interfaces_if_unwatched(const struct sn_process_config *config)
{
	if (!sn_device_table_list().count)
		sn_interfaces_reload(config, -1);
}

static bool is_cable_pulled(const struct sn_device_config *config)
{
	const struct sn_settings *settings = &config->process->settings;
	struct sn_controls *controls = malloc(sizeof(*controls));
	bool is_pulled =
		controls &&
		!sn_controls_fetch(sn_settings_port(settings), &settings->run_key, controls) &&
		sn_controls_is_pulled(controls, config->index);

	free(controls);
	return is_pulled;
}

bool sn_device_is_port_down(const struct sn_device_config *config)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	sn_device_table_begin_read();

	const struct sn_device *device = sn_device_table_at(config->index);
	bool is_down = device && device->is_port_down;

	sn_device_table_end_read();
	if (!device) {
		reload_interfaces_if_unwatched(config->process);
		is_down = sn_interfaces_lacks_carrier(config) || is_cable_pulled(config);
	}
	sn_call_guard_end(guard);
	return is_down || sn_outage_query(config->index).loss;
}

struct sn_gid sn_device_gid(const struct sn_device_config *config, unsigned int index)
{
	reload_interfaces_if_unwatched(config->process);
	return sn_interfaces_gid(config, index);
}
