/* Address vectors. */
#include "fabric_prov/domain.h"

#define MAX_RX_CTX_BITS 16

static size_t index_of(const struct sf_av *av, fi_addr_t addr)
{
	return addr & (UINT64_MAX >> av->rx_ctx_bits);
}

const struct sf_name *sf_av_name(const struct sf_av *av, fi_addr_t addr)
{
	size_t index = index_of(av, addr);

	return index < av->count && av->names[index].qpn ? &av->names[index] : NULL;
}

fi_addr_t sf_av_find(const struct sf_av *av, const struct sf_name *name)
{
	for (size_t i = 0; i < av->count; i++)
		if (sf_name_equal(&av->names[i], name))
			return i;
	return FI_ADDR_NOTAVAIL;
}

/* A table gives out the lowest free index. */
static int store(struct sf_av *av, const struct sf_name *name, fi_addr_t *addr)
{
	while (av->first_free < av->count && av->names[av->first_free].qpn)
		av->first_free++;
	if (av->first_free == av->capacity) {
		size_t capacity = MAX(2 * av->capacity, 16);
		struct sf_name *names = reallocarray(av->names, capacity, sizeof(*names));

		if (!names)
			return -FI_ENOMEM;
		av->names = names;
		av->capacity = capacity;
	}
	*addr = av->first_free;
	av->names[*addr] = *name;
	av->count = MAX(av->count, *addr + 1);
	av->generation++;
	return 0;
}

static int insert_one(struct sf_av *av, const void *bytes, fi_addr_t *addr)
{
	struct sf_name name;

	memcpy(&name, bytes, sizeof(name));

	/* Without the lock: the endpoint that has to answer may be of this domain. */
	int error = sf_name_resolve(&name);

	if (error)
		return error;
	sf_lock(av->domain);
	error = store(av, &name, addr);
	sf_unlock(av->domain);
	return error;
}

static int insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *addrs,
		  uint64_t flags, void *context)
{
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return sf_refuse(FI_EBADFLAGS, "an insertion takes only FI_MORE and FI_SYNC_ERR");
	if ((count && !names) || (flags & FI_SYNC_ERR && !context))
		return sf_refuse(FI_EINVAL,
				 "the addresses, or the array for FI_SYNC_ERR, are NULL");
	for (size_t i = 0; i < count; i++) {
		fi_addr_t addr = FI_ADDR_NOTAVAIL;
		int error = insert_one((struct sf_av *)fid,
				       (const char *)names + i * sizeof(struct sf_name), &addr);

		if (addrs)
			addrs[i] = addr;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = -error;
		inserted += !error;
	}
	return inserted;
}

static int insert_service(struct fid_av *fid, const char *node, const char *service,
			  fi_addr_t *addr, uint64_t flags, void *context)
{
	struct sf_name place;

	if (sf_name_parse(node, service, 0, &place))
		return -FI_EINVAL;
	return insert(fid, &place, 1, addr, flags, context);
}

static int remove_addresses(struct fid_av *fid, fi_addr_t *addrs, size_t count, uint64_t flags)
{
	struct sf_av *av = (struct sf_av *)fid;
	int error = 0;

	if (flags)
		return sf_refuse(FI_EBADFLAGS, "a removal takes no flags");
	sf_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		if (!sf_av_name(av, addrs[i])) {
			error = sf_refuse(FI_EINVAL, "address %" PRIu64 " is not in the vector",
					  addrs[i]);
			continue;
		}
		av->names[index_of(av, addrs[i])].qpn = 0;
		av->first_free = MIN(av->first_free, index_of(av, addrs[i]));
	}
	av->generation++;
	sf_unlock(av->domain);
	return error;
}

static int lookup(struct fid_av *fid, fi_addr_t addr, void *out, size_t *len)
{
	struct sf_av *av = (struct sf_av *)fid;

	sf_lock(av->domain);

	const struct sf_name *name = sf_av_name(av, addr);

	if (name)
		sf_copy_out(out, len, name, sizeof(*name));
	sf_unlock(av->domain);
	return name ? 0 : -FI_EINVAL;
}

static const char *to_text(struct fid_av *fid, const void *addr, char *buf, size_t *len)
{
	char text[SF_NAME_TEXT_BYTES];
	struct sf_name name;

	memcpy(&name, addr, sizeof(name));
	sf_tell(sf_name_text(&name, text), buf, *len);
	*len = strlen(text) + 1;
	return buf;
}

static int close_av(struct fid *fid)
{
	struct sf_av *av = (struct sf_av *)fid;
	int error = sf_domain_release(av->domain, &av->users, "address vector");

	if (error)
		return error;
	free(av->names);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_av, SF_ENOSYS, SF_ENOSYS);

static struct fi_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = insert,
	.insertsvc = insert_service,
	.insertsym = SF_ENOSYS,
	.remove = remove_addresses,
	.lookup = lookup,
	.straddr = to_text,
	.av_set = SF_ENOSYS,
};

int sf_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
	       void *context)
{
	if (!attr || attr->type > FI_AV_TABLE || attr->rx_ctx_bits < 0 ||
	    attr->rx_ctx_bits > MAX_RX_CTX_BITS)
		return sf_refuse(FI_EINVAL,
				 "an address vector needs a known type, and 0 to %d rx_ctx_bits",
				 MAX_RX_CTX_BITS);
	if (attr->name || attr->flags & ~FI_SYMMETRIC)
		return sf_refuse(FI_ENOSYS, "an address vector cannot be shared or asynchronous");

	struct sf_av *av = calloc(1, sizeof(*av));

	if (!av)
		return -FI_ENOMEM;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &fid_ops }, &av_ops };
	av->domain = (struct sf_domain *)domain;
	av->rx_ctx_bits = attr->rx_ctx_bits;
	av->generation = 1;
	attr->type = attr->type ?: av->domain->av_type ?: FI_AV_TABLE;
	sf_domain_adopt(av->domain);
	*out = &av->fid;
	return 0;
}
