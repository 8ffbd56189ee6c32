#include "cli/status/network.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/lab/layout.h"

/* What happened at one port between the two snapshots. */
struct port_rates {
	uint64_t to_device_bps, from_device_bps;
	unsigned int paused_percent;
};

static bool has_switch(const struct sn_sample *sample)
{
	return sample->now && sample->now->network.rate_bps;
}

static bool share_switch(const struct sn_sample *first, const struct sn_sample *second)
{
	if (first->now->network.is_lab_wide || second->now->network.is_lab_wide)
		return first->now->network.is_lab_wide == second->now->network.is_lab_wide;
	return first->host == second->host && first->port == second->port;
}

/* Return whether the sample at @index is the first wanted one that is connected to its switch. */
static bool is_first_at_switch(const struct sn_samples *samples, const bool *is_wanted,
			       size_t index)
{
	const struct sn_sample *sample = &samples->items[index];

	if (!is_wanted[index] || !has_switch(sample))
		return false;
	for (size_t i = 0; i < index; i++)
		if (is_wanted[i] && has_switch(&samples->items[i]) &&
		    share_switch(&samples->items[i], sample))
			return false;
	return true;
}

static int by_address(const void *a, const void *b)
{
	const struct sn_port_status *first = a, *second = b;
	int order = memcmp(&first->addr, &second->addr, sizeof(first->addr));

	return order ? order : first->is_return_path - second->is_return_path;
}

static uint32_t count_ports(const struct sn_process_status *status)
{
	return sn_min(status->network.port_count, SN_MAX_STATUS_PORTS);
}

static struct sn_network_status sort_ports(const struct sn_sample *sample)
{
	struct sn_network_status network = sample->now->network;

	network.port_count = count_ports(sample->now);
	qsort(network.ports, network.port_count, sizeof(network.ports[0]), by_address);
	return network;
}

static double growth(uint64_t before, uint64_t now)
{
	return (double)(now - sn_min(before, now));
}

static struct port_rates measure_port(const struct sn_sample *sample,
				      const struct sn_port_status *port)
{
	struct sn_port_status before = { 0 };

	if (!sample->before || sample->before->now_ns >= sample->now->now_ns)
		return (struct port_rates){ 0 };
	for (uint32_t i = 0; i < count_ports(sample->before); i++)
		if (!by_address(&sample->before->network.ports[i], port))
			before = sample->before->network.ports[i];

	double interval_ns = growth(sample->before->now_ns, sample->now->now_ns);
	double paused_ns = growth(before.link_paused_ns, port->link_paused_ns);

	return (struct port_rates){
		(uint64_t)(8e9 * growth(before.delivered_bytes, port->delivered_bytes) /
			   interval_ns),
		(uint64_t)(8e9 * growth(before.link_bytes, port->link_bytes) / interval_ns),
		sn_min((uint64_t)(100 * paused_ns / interval_ns), 100)
	};
}

static unsigned int host_of_port(const struct sn_samples *samples, const struct sn_sample *sample,
				 const struct sn_port_status *port)
{
	return sample->now->network.is_lab_wide
		       ? sn_host_addresses_find(&samples->addresses, &port->addr)
		       : sample->host;
}

static void print_port(const struct sn_samples *samples, const struct sn_sample *sample,
		       const struct sn_port_status *port)
{
	struct port_rates rates = measure_port(sample, port);
	unsigned int host = host_of_port(samples, sample, port);

	printf("  port to %s", sn_addr_text(&port->addr).text);
	if (host)
		printf(" on %s", sn_lab_host_name(host).text);
	puts(port->is_return_path ? ", return path" : "");
	printf("    %-10s%.1f Mb/s, %" PRIu64 " bytes queued (at most %" PRIu64 "), %" PRIu64
	       " drop%s, %" PRIu64 " mark%s, %" PRIu64 " pause%s\n",
	       "queue", (double)rates.to_device_bps / 1e6, port->queue_bytes, port->max_queue_bytes,
	       port->drops, sn_plural_s(port->drops), port->marks, sn_plural_s(port->marks),
	       port->pauses, sn_plural_s(port->pauses));
	printf("    %-10s%.1f Mb/s", "sender", (double)rates.from_device_bps / 1e6);
	if (port->link_pauses)
		printf(", paused for %u%% of the time, and %" PRIu64 " time%s in all",
		       rates.paused_percent, port->link_pauses, sn_plural_s(port->link_pauses));
	putchar('\n');
}

void sn_status_print_switches(const struct sn_samples *samples, const bool *is_wanted)
{
	for (size_t i = 0; i < samples->count; i++) {
		if (!is_first_at_switch(samples, is_wanted, i))
			continue;

		struct sn_network_status network = sort_ports(&samples->items[i]);

		printf("\nswitch %.*s\n", (int)sizeof(network.spec), network.spec);
		for (uint32_t port = 0; port < network.port_count; port++)
			print_port(samples, &samples->items[i], &network.ports[port]);
	}
}

static json_t *port_to_json(const struct sn_samples *samples, const struct sn_sample *sample,
			    const struct sn_port_status *port)
{
	struct port_rates rates = measure_port(sample, port);
	unsigned int host = host_of_port(samples, sample, port);
	json_t *sender = json_pack(
		"{sI sI sb sI si}", "rate_bps", (json_int_t)rates.from_device_bps, "bytes",
		(json_int_t)port->link_bytes, "paused", port->is_link_paused, "pauses",
		(json_int_t)port->link_pauses, "paused_percent", rates.paused_percent);

	return json_pack(
		"{ss so sb sI sI sI sI sI sI sI sI so}", "address", sn_addr_text(&port->addr).text,
		"host", host ? json_string(sn_lab_host_name(host).text) : json_null(),
		"return_path", port->is_return_path, "rate_bps", (json_int_t)rates.to_device_bps,
		"queue_bytes", (json_int_t)port->queue_bytes, "max_queue_bytes",
		(json_int_t)port->max_queue_bytes, "packets", (json_int_t)port->packets, "bytes",
		(json_int_t)port->delivered_bytes, "drops", (json_int_t)port->drops, "marks",
		(json_int_t)port->marks, "pauses", (json_int_t)port->pauses, "sender", sender);
}

json_t *sn_status_switches_to_json(const struct sn_samples *samples, const bool *is_wanted)
{
	json_t *switches = json_array();

	for (size_t i = 0; i < samples->count; i++) {
		if (!is_first_at_switch(samples, is_wanted, i))
			continue;

		struct sn_network_status network = sort_ports(&samples->items[i]);
		json_t *ports = json_array();

		for (uint32_t port = 0; port < network.port_count; port++)
			json_array_append_new(ports, port_to_json(samples, &samples->items[i],
								  &network.ports[port]));
		json_array_append_new(
			switches, json_pack("{ss so}", "network", network.spec, "ports", ports));
	}
	return switches;
}

uint64_t sn_status_qp_rate_bps(const struct sn_sample *sample, const struct sn_qp_status *qp)
{
	return qp->rate_bps ? qp->rate_bps : sample->now->network.rate_bps;
}
