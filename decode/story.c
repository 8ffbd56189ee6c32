#include "decode/story.h"

#include <stdlib.h>
#include <string.h>

#include "decode/problem.h"
#include "decode/progress.h"
#include "decode/survey.h"

enum {
	OP_FLUSH = 0x1c,
	OP_ATOMIC_WRITE = 0x1d,
	SERVICE_RD = 0x40,
	SLOT_BITS = 5,
	MIB = 1 << 20,
};

/* XRC, RD, FLUSH, ATOMIC_WRITE, or a manufacturer's. */
static bool is_foreign(const struct dec_seen *seen)
{
	const struct sn_packet *packet = &seen->packet;
	uint8_t opcode = packet->opcode;

	/* Others use the opcodes of our SRD too, but without its chunk header. */
	if (sn_opcodes[opcode].flags & SN_HAS_CHUNK)
		return seen->flaw || (seen->has_headers &&
				      (packet->chunk.seq >> SLOT_BITS & SN_24_BITS) != packet->psn);
	return !sn_opcodes[opcode].name &&
	       (opcode >= 0x80 || (opcode & SN_SERVICE_MASK) == SERVICE_RD || opcode == OP_FLUSH ||
		opcode == OP_ATOMIC_WRITE);
}

void dec_seen_parse(struct dec_seen *seen)
{
	const struct dec_digest *record = &seen->record;
	const struct sn_opcode_info *info = &sn_opcodes[record->headers[0]];

	seen->packet = (struct sn_packet){ 0 };
	seen->flaw = sn_packet_parse(&seen->packet, record->headers, record->len_bytes);
	seen->packet.payload = NULL;
	if (record->unsized)
		seen->packet.payload_bytes = 0;
	seen->has_headers = record->captured_bytes >= info->header_bytes;
	seen->is_foreign = is_foreign(seen);
	if (seen->is_foreign)
		seen->flaw = "its opcode is not one of ours";
	seen->flags = seen->flaw ? 0 : info->flags;
}

void dec_story_packet(struct dec_story *story, uint32_t index, struct dec_seen *seen)
{
	seen->index = index;
	seen->record = *(const struct dec_digest *)dec_spool_read(&story->records, index);
	seen->flow = story->flows[seen->record.flow];
	seen->connection = seen->flow->connection;
	seen->side = seen->flow->side;
	if (seen->record.talk != DEC_NONE) {
		const struct dec_talk *talk = dec_spool_read(&story->talks, seen->record.talk);

		seen->connection = story->connections[talk->connection];
		seen->side = talk->side;
	}
	dec_seen_parse(seen);
}

int64_t dec_story_time_ns(struct dec_story *story, uint32_t index)
{
	return ((const struct dec_digest *)dec_spool_read(&story->records, index))->time_ns;
}

static bool is_filtered(const struct dec_story *story)
{
	return story->options->qpn_count || story->options->number_count;
}

bool dec_story_next(struct dec_story *story, struct dec_seen *seen)
{
	for (uint32_t index = seen->index + 1; index < story->records.count; index++) {
		dec_story_packet(story, index, seen);
		if (seen->record.sightings % story->multiplicity == 0 &&
		    (seen->connection ? seen->connection->chosen : !is_filtered(story)))
			return true;
	}
	return false;
}

uint32_t dec_story_talk(struct dec_story *story, const struct dec_seen *seen,
			struct sn_cm_message *message)
{
	const struct dec_talk *talk = dec_spool_read(&story->talks, seen->record.talk);
	struct sn_packet packet = seen->packet;

	packet.payload = talk->mad;
	sn_cm_parse(message, &packet);
	return talk->captured_bytes;
}

static bool is_among(uint32_t value, const uint32_t *values, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (values[i] == value)
			return true;
	return false;
}

static bool is_wanted(const struct dec_options *options, const struct dec_connection *connection)
{
	return is_among(connection->number, options->numbers, options->number_count) ||
	       is_among(connection->sides[0].qpn, options->qpns, options->qpn_count) ||
	       is_among(connection->sides[1].qpn, options->qpns, options->qpn_count);
}

static int by_first_packet(const void *a, const void *b)
{
	uint32_t first = (*(struct dec_connection *const *)a)->first_packet;
	uint32_t second = (*(struct dec_connection *const *)b)->first_packet;

	return (first > second) - (first < second);
}

static void number_and_choose(struct dec_story *story)
{
	size_t item_bytes = sizeof(struct dec_connection *);
	uint32_t count = story->connection_count;

	story->chosen =
		memcpy(dec_alloc(count, item_bytes), story->connections, count * item_bytes);
	qsort(story->chosen, count, item_bytes, by_first_packet);
	for (uint32_t i = 0; i < count; i++) {
		struct dec_connection *connection = story->chosen[i];

		connection->number = i + 1;
		connection->chosen = !is_filtered(story) || is_wanted(story->options, connection);
		if (connection->chosen)
			story->chosen[story->chosen_count++] = connection;
	}
	if (is_filtered(story) && !story->chosen_count)
		dec_fatal(
			"no connection of the capture's %u matches; without --qp and --connection "
			"they are listed",
			count);
}

void dec_story_learn(struct dec_story *story, const struct dec_options *options)
{
	*story = (struct dec_story){ .options = options, .multiplicity = 1 };
	dec_spool_init(&story->records, sizeof(struct dec_digest), 24 * MIB);
	dec_spool_init(&story->talks, sizeof(struct dec_talk), 2 * MIB);
	dec_spool_init(&story->problems, sizeof(struct dec_problem), 2 * MIB);
	story->flows = dec_alloc(DEC_MAX_FLOWS, sizeof(struct dec_flow *));
	story->connections = dec_alloc(DEC_MAX_FLOWS, sizeof(struct dec_connection *));

	dec_read_capture(story);
	dec_survey_end(story);
	dec_pair_flows(story);
	number_and_choose(story);
	dec_follow_connections(story);
	dec_progress_end();
}

void dec_story_free(struct dec_story *story)
{
	for (uint32_t i = 0; i < story->flow_count; i++)
		free(story->flows[i]);
	for (uint32_t i = 0; i < story->connection_count; i++)
		free(story->connections[i]);
	free(story->flows);
	free(story->connections);
	free(story->chosen);
	dec_spool_free(&story->records);
	dec_spool_free(&story->talks);
	dec_spool_free(&story->problems);
}
