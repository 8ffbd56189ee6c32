#include "softnic/device/config.h"

#include <stdio.h>

#include "softnic/device/interfaces.h"
#include "softnic/device/rules.h"

bool sn_process_config_load(struct sn_process_config *config, struct sn_why *why)
{
	if (!sn_settings_load(&config->settings, SN_FOR_DEVICE, why) ||
	    !sn_network_spec_load(&config->network, config->settings.network, why) ||
	    !sn_process_rules_load(config, why) || !sn_interfaces_load(config, why))
		return false;
	config->device_count = sn_settings_device_count(&config->settings);
	for (unsigned int i = 0; i < config->device_count; i++) {
		struct sn_device_config *device = &config->devices[i];

		device->process = config;
		device->index = i;
		snprintf(device->name, sizeof(device->name), SN_DEVICE_PREFIX "%u",
			 i % SN_MAX_DEVICES);
	}
	return true;
}
