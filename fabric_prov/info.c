/* fi_getinfo(), which lists one entry for each port and endpoint type. */
#include "fabric_prov/info.h"

#include "fabric_prov/common/network.h"
#include "fabric_prov/common/open_objects.h"
#include "fabric_prov/common/sockets.h"
#include "fabric_prov/describe.h"
#include "fabric_prov/link/link.h"

/*
 * libfabric's core sets this private flag when ofi_rxm or ofi_rxd looks for a provider to run on.
 * The provider declines those queries.
 */
#define LAYERING_QUERY (1ULL << 59)

/* This is FI_RESCAN, which the headers of libfabric 1 lack. */
#define RESCAN_QUERY (1ULL << 35)

struct query {
	uint32_t version, addr_format;
	const struct fi_info *hints;
	struct sf_name source, destination;
	bool has_destination;
};

static int copy_hinted_name(const struct query *query, struct sf_name *name, const void *addr,
			    size_t len, const char *field)
{
	if (!addr || sf_name_import(name, query->addr_format, addr, len))
		return 0;
	return sf_warn_error(
		FI_ENODATA, "hint %s, of %zu byte%s, is not an address of the format %s", field,
		len, sf_plural_s(len), sf_tostr(&query->addr_format, FI_TYPE_ADDR_FORMAT));
}

/*
 * Fill in the source and destination of @query. @node and @service override the hinted source
 * address if @flags has FI_SOURCE, and otherwise the hinted destination.
 */
static int parse_addresses(struct query *query, const char *node, const char *service,
			   uint64_t flags)
{
	const struct fi_info *hints = query->hints;
	bool is_source = flags & FI_SOURCE, named = node || service;
	int error = 0;

	if (hints && !(named && is_source))
		error = copy_hinted_name(query, &query->source, hints->src_addr, hints->src_addrlen,
					 "src_addr");
	if (!error && hints && !(named && !is_source))
		error = copy_hinted_name(query, &query->destination, hints->dest_addr,
					 hints->dest_addrlen, "dest_addr");
	if (!error && named)
		error = sf_name_parse(node, service, flags, sf_family_of_format(query->addr_format),
				      is_source ? &query->source : &query->destination);
	query->has_destination = (named && !is_source) || (hints && hints->dest_addr);
	return error;
}

static bool has_ip(const struct sf_name *name)
{
	return !name->qpn && !IN6_IS_ADDR_UNSPECIFIED((const struct in6_addr *)name->gid);
}

/* Connected endpoints always have socket addresses, and the others only if the hints ask. */
static uint32_t choose_format(const struct query *query, const struct sf_device *device,
			      enum fi_ep_type type)
{
	bool device_is_v4 = IN6_IS_ADDR_V4MAPPED(&device->network.ip), is_v4 = device_is_v4;

	if (type != FI_EP_MSG && !sf_is_sockaddr_format(query->addr_format))
		return FI_FORMAT_UNSPEC;
	if (sf_family_of_format(query->addr_format))
		is_v4 = query->addr_format == FI_SOCKADDR_IN;
	else if (has_ip(&query->destination) || has_ip(&query->source))
		is_v4 = sf_name_is_v4(has_ip(&query->destination) ? &query->destination
								  : &query->source);
	/* A name has no room for an IPv6 address other than its GID. */
	return is_v4 || (type != FI_EP_MSG && device_is_v4) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
}

/* Without a node, a socket address is the port's own, or with a service every address. */
static struct sf_name choose_source(const struct query *query, const struct sf_device *device,
				    uint32_t format)
{
	const struct sf_network *network = &device->network;
	struct sf_name source = query->source;

	if (!sf_is_sockaddr_format(format) || has_ip(&source))
		return source;
	if (!source.port && network->ifindex &&
	    IN6_IS_ADDR_V4MAPPED(&network->ip) == (format == FI_SOCKADDR_IN))
		memcpy(source.gid, &network->ip, sizeof(source.gid));
	else
		sf_socket_default_host(&source, sf_family_of_format(format), device);
	return source;
}

static bool fits_format(const struct sf_name *name, uint32_t format)
{
	return !sf_is_sockaddr_format(format) ||
	       (!name->qpn && (!has_ip(name) || sf_name_is_v4(name) == (format == FI_SOCKADDR_IN)));
}

static int add_addresses(const struct query *query, const struct sf_device *device,
			 struct fi_info *info)
{
	struct sf_name source = choose_source(query, device, info->addr_format);
	int error =
		sf_name_duplicate(&source, info->addr_format, &info->src_addr, &info->src_addrlen);

	if (error || !query->has_destination)
		return error;
	return sf_name_duplicate(&query->destination, info->addr_format, &info->dest_addr,
				 &info->dest_addrlen);
}

/*
 * Point @info to the open fabric and domain of @device. Returns false if the hints name others. A
 * hint that also has the name may be a copy of an old entry, whose object has been closed since.
 */
static bool find_open_objects(const struct fi_info *hints, const struct sf_device *device,
			      struct fi_info *info)
{
	const struct fi_fabric_attr *fabric = hints ? hints->fabric_attr : NULL;
	const struct fi_domain_attr *domain = hints ? hints->domain_attr : NULL;

	info->fabric_attr->fabric = sf_open_fabric_of(device, fabric ? fabric->fabric : NULL);
	info->domain_attr->domain = sf_open_domain_of(device, domain ? domain->domain : NULL);
	return (info->fabric_attr->fabric || !fabric || !fabric->fabric || fabric->name) &&
	       (info->domain_attr->domain || !domain || !domain->domain || domain->name);
}

/*
 * Append an entry at *@tail if @device supports @type and the hints allow it, and advance *@tail.
 * Returns 0 or -FI_ENOMEM; the caller frees an appended entry even after a failure.
 */
static int add_info_if_matching(const struct query *query, const struct sf_device *device,
				enum fi_ep_type type, struct fi_info ***tail)
{
	const struct fi_info *hints = query->hints;
	uint32_t format = choose_format(query, device, type);

	if (!sf_link_select_ops(device, type) || !fits_format(&query->source, format) ||
	    !fits_format(&query->destination, format))
		return 0;

	struct fi_info *info = sf_describe(device, type);

	if (!info)
		return -FI_ENOMEM;
	info->addr_format = format;
	if (!find_open_objects(hints, device, info) || (hints && !sf_hints_match(hints, info))) {
		fi_freeinfo(info);
		return 0;
	}
	**tail = info;
	*tail = &info->next;
	sf_hints_apply(query->version, hints, info);
	info->handle = hints ? hints->handle : NULL;
	return add_addresses(query, device, info);
}

static bool owns_source(const struct query *query, const struct sf_device *device)
{
	return has_ip(&query->source) && device->network.ifindex &&
	       !memcmp(query->source.gid, &device->network.ip, sizeof(query->source.gid));
}

/*
 * If ports have the source address, keep only those. Then move the ports in the destination's
 * subnet to the front. Returns the number of ports that are left.
 */
static int select_devices(const struct query *query, struct sf_device *devices, int count)
{
	int owners = 0, near = 0;

	for (int i = 0; i < count; i++)
		if (owns_source(query, &devices[i]))
			memmove(&devices[owners++], &devices[i], sizeof(*devices));
	count = owners ?: count;
	for (int i = 0; i < count && has_ip(&query->destination); i++) {
		struct sf_device device = devices[i];

		if (!sf_network_contains(&device.network, query->destination.gid))
			continue;
		memmove(&devices[near + 1], &devices[near], (i - near) * sizeof(*devices));
		devices[near++] = device;
	}
	return count;
}

static int list_entries(const struct query *query, struct sf_device *devices, int count,
			struct fi_info **info)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_DGRAM, FI_EP_MSG };
	struct fi_info *list = NULL, **tail = &list;
	int error = 0;

	count = select_devices(query, devices, count);
	for (size_t i = 0; !error && i < count * SF_ARRAY_SIZE(types); i++)
		error = add_info_if_matching(query, &devices[i % count], types[i / count], &tail);
	if (error) {
		fi_freeinfo(list);
		return error;
	}
	*info = list;
	return list ? 0 : -FI_ENODATA;
}

int sf_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	struct query query = { .version = version,
			       .addr_format = hints ? hints->addr_format : FI_FORMAT_UNSPEC,
			       .hints = hints };
	struct sf_device *devices;

	if (flags & LAYERING_QUERY)
		return -FI_ENODATA;
	/* Intel MPI lists the providers with the version 0. */
	if (version && version < FI_VERSION(1, 3))
		return sf_warn_error(FI_ENODATA, "the API version is below 1.3");

	int count = sf_devices(flags & RESCAN_QUERY, &devices);

	if (!count && sf_settings.device)
		sf_warn("FI_SOFTNIC_DEVICE is '%s', which is not a usable verbs device",
			sf_settings.device);
	else if (!count)
		sf_warn("there is no usable verbs device; `softnic run` gives a program one");
	if (count <= 0)
		return count ?: -FI_ENODATA;

	int error = parse_addresses(&query, node, service, flags)
			    ?: list_entries(&query, devices, count, info);

	free(devices);
	return error;
}
