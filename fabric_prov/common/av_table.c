/* The table of names in an address vector. */
#include "fabric_prov/common/av_table.h"

/* Return @addr without the top bits that select a receive context. */
static size_t index_of(const struct sf_av *av, fi_addr_t addr)
{
	return addr & (UINT64_MAX >> av->rx_ctx_bits);
}

static bool is_in_use(const struct sf_name *slot)
{
	return slot->qpn || slot->port;
}

const struct sf_name *sf_av_lookup(const struct sf_av *av, fi_addr_t addr)
{
	size_t index = index_of(av, addr);

	return index < av->count && is_in_use(&av->names[index]) ? &av->names[index] : NULL;
}

fi_addr_t sf_av_find(const struct sf_av *av, const struct sf_name *name)
{
	for (size_t i = 0; i < av->count; i++)
		if (sf_name_equal(&av->names[i], name))
			return i;
	return FI_ADDR_NOTAVAIL;
}

int sf_av_add(struct sf_av *av, const struct sf_name *name, fi_addr_t *addr)
{
	while (av->first_free < av->count && is_in_use(&av->names[av->first_free]))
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

void sf_av_remove(struct sf_av *av, fi_addr_t addr)
{
	av->names[index_of(av, addr)] = (struct sf_name){ 0 };
	av->first_free = MIN(av->first_free, index_of(av, addr));
	av->generation++;
}
