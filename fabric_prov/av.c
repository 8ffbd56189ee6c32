/* Address vectors: the entry points behind fi_av_open(), fi_av_insert() and related calls. */
#include "fabric_prov/common/lookup.h"
#include "fabric_prov/objects.h"
#include "fabric_prov/protocol/protocol.h"

#define MAX_RX_CTX_BITS 16

/* Return the distance between the addresses in an array that starts at @addresses. */
static size_t address_bytes(const struct sf_av *av, const void *addresses)
{
	uint32_t format = av->domain->addr_format;
	sa_family_t family;

	if (!sf_is_sockaddr_format(format))
		return sizeof(struct sf_name);
	memcpy(&family, addresses, sizeof(family));
	return (sf_family_of_format(format) ?: family) == AF_INET6 ? sizeof(struct sockaddr_in6)
								   : sizeof(struct sockaddr_in);
}

/* A socket address is looked up only when it is used, because its endpoint may not exist yet. */
static int insert_one(struct sf_av *av, const void *bytes, fi_addr_t *addr)
{
	uint32_t format = av->domain->addr_format;
	struct sf_name name;

	sf_name_import(&name, format, bytes, address_bytes(av, bytes));
	if (!name.qpn && !name.port)
		return sf_warn_error(FI_EADDRNOTAVAIL,
				     "the address names neither an endpoint nor a service, or is "
				     "not in the domain's addr_format");

	/*
	 * The lock must not be held here, because the endpoint that answers may be in this domain.
	 */
	int error = sf_is_sockaddr_format(format) ? 0 : sf_lookup_and_wait(&name);

	if (error)
		return error;
	sf_lock(av->domain);
	error = sf_av_add(av, &name, addr);
	sf_unlock(av->domain);
	return error;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *addrs,
		     uint64_t flags, void *context)
{
	struct sf_av *av = (struct sf_av *)fid;
	const char *next = names;
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return sf_warn_error(FI_EBADFLAGS,
				     "an insertion takes only FI_MORE and FI_SYNC_ERR");
	if ((count && !names) || (flags & FI_SYNC_ERR && !context))
		return sf_warn_error(FI_EINVAL,
				     "the addresses, or the array for FI_SYNC_ERR, are NULL");
	for (size_t i = 0; i < count; i++) {
		fi_addr_t addr = FI_ADDR_NOTAVAIL;
		int error = insert_one(av, next, &addr);

		next += address_bytes(av, next);
		if (addrs)
			addrs[i] = addr;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = -error;
		inserted += !error;
	}
	return inserted;
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *addr,
			uint64_t flags, void *context)
{
	uint32_t format = ((struct sf_av *)fid)->domain->addr_format;
	struct sf_name service_addr;
	union sf_address address;

	if (sf_name_parse(node, service, 0, sf_family_of_format(format), &service_addr))
		return -FI_EINVAL;
	sf_name_export(&service_addr, format, &address);
	return av_insert(fid, &address, 1, addr, flags, context);
}

static int remove_one(struct sf_av *av, fi_addr_t addr)
{
	const struct sf_name *name = sf_av_lookup(av, addr);

	if (!name)
		return sf_warn_error(FI_EINVAL, "address %" PRIu64 " is not in the vector", addr);
	if (!name->qpn)
		sf_peers_address_removed(av, name);
	sf_av_remove(av, addr);
	return 0;
}

static int av_remove(struct fid_av *fid, fi_addr_t *addrs, size_t count, uint64_t flags)
{
	struct sf_av *av = (struct sf_av *)fid;
	int error = 0;

	if (sf_domain_check_owner(av->domain))
		return -FI_EOPBADSTATE;
	if (flags)
		return sf_warn_error(FI_EBADFLAGS, "a removal takes no flags");
	sf_lock(av->domain);
	for (size_t i = 0; i < count; i++)
		error = remove_one(av, addrs[i]) ?: error;
	sf_unlock(av->domain);
	return error;
}

static int av_lookup(struct fid_av *fid, fi_addr_t addr, void *out, size_t *len)
{
	struct sf_av *av = (struct sf_av *)fid;

	sf_lock(av->domain);

	const struct sf_name *name = sf_av_lookup(av, addr);

	if (name)
		sf_name_copy_out(name, av->domain->addr_format, out, len);
	sf_unlock(av->domain);
	return name ? 0 : -FI_EINVAL;
}

static const char *av_straddr(struct fid_av *fid, const void *addr, char *buf, size_t *len)
{
	struct sf_av *av = (struct sf_av *)fid;
	char text[SF_NAME_TEXT_BYTES];
	struct sf_name name;

	sf_name_import(&name, av->domain->addr_format, addr, address_bytes(av, addr));
	sf_copy_text(sf_name_text(&name, text), buf, *len);
	*len = strlen(text) + 1;
	return buf;
}

static int close_av(struct fid *fid)
{
	struct sf_av *av = (struct sf_av *)fid;
	int error = sf_domain_remove_object(av->domain, &av->refcount, "address vector");

	if (error)
		return error;
	free(av->names);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_av, SF_ENOSYS, SF_ENOSYS);

static struct fi_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = SF_ENOSYS,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = SF_ENOSYS,
};

int sf_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
	       void *context)
{
	if (!attr || attr->type > FI_AV_TABLE || attr->rx_ctx_bits < 0 ||
	    attr->rx_ctx_bits > MAX_RX_CTX_BITS)
		return sf_warn_error(
			FI_EINVAL, "an address vector needs a known type, and 0 to %d rx_ctx_bits",
			MAX_RX_CTX_BITS);
	if (attr->name || attr->flags & ~FI_SYMMETRIC)
		return sf_warn_error(FI_ENOSYS,
				     "an address vector cannot be shared or asynchronous");

	struct sf_av *av = calloc(1, sizeof(*av));

	if (!av)
		return -FI_ENOMEM;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &fid_ops }, &av_ops };
	av->domain = (struct sf_domain *)domain;
	av->rx_ctx_bits = attr->rx_ctx_bits;
	av->generation = 1;
	attr->type = attr->type ?: av->domain->av_type ?: FI_AV_TABLE;
	sf_domain_add_object(av->domain);
	*out = &av->fid;
	return 0;
}
