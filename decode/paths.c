#include "decode/paths.h"

#include <isa-l/crc64.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_PATHS = 1 << 17,
	BUCKETS = 1 << 15,
	/* This bounds the time of a search, whatever addresses the capture holds. */
	MAX_BUCKET_PATHS = 64,
};

struct dec_paths {
	struct dec_path *buckets[BUCKETS];
	struct dec_path overflow;
	uint32_t count;
};

struct dec_path *dec_path_get(struct dec_analysis *analysis, const struct in6_addr *src,
			      const struct in6_addr *dst, uint32_t point)
{
	if (!analysis->paths)
		analysis->paths = dec_alloc(1, sizeof(*analysis->paths));

	struct dec_paths *paths = analysis->paths;
	struct dec_path_key key = { *src, *dst, point };
	struct dec_path **link =
		&paths->buckets[crc64_ecma_refl(0, (const uint8_t *)&key, sizeof(key)) % BUCKETS];
	int steps = 0;

	for (; *link; link = &(*link)->next, steps++)
		if (!memcmp(&(*link)->key, &key, sizeof(key)))
			return *link;
	if (paths->count == MAX_PATHS || steps == MAX_BUCKET_PATHS)
		return &paths->overflow;
	paths->count++;
	*link = dec_alloc(1, sizeof(**link));
	(*link)->key = key;
	return *link;
}

struct dec_path *dec_path_of(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	return dec_path_get(analysis, &packet->flow->key.src, &packet->flow->key.dst,
			    DEC_ALL_POINTS);
}

struct dec_path *dec_path_back(struct dec_analysis *analysis, const struct dec_path *path)
{
	return dec_path_get(analysis, &path->key.dst, &path->key.src, path->key.point);
}

bool dec_path_passes_before(const struct dec_path *path, uint32_t a, uint32_t b)
{
	const struct dec_passage *first = &path->passages[a], *second = &path->passages[b];

	return first->packets && second->packets &&
	       first->total_lag_ns / first->packets < second->total_lag_ns / second->packets;
}

bool dec_packet_fills_in(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	const struct dec_path *path = dec_path_of(analysis, packet);

	return !packet->record.has_copy && path->copies > path->sendings / 4;
}

void dec_paths_free(struct dec_analysis *analysis)
{
	struct dec_paths *paths = analysis->paths;

	if (!paths)
		return;
	for (int i = 0; i < BUCKETS; i++) {
		for (struct dec_path *path = paths->buckets[i], *next; path; path = next) {
			next = path->next;
			free(path->passages);
			free(path);
		}
	}
	free(paths->overflow.passages);
	free(paths);
}
