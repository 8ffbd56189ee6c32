#include "cli/lessons.h"

#include <string.h>

#include "softnic/util/util.h"

#define RC "RC queue pairs"

static const struct sn_lesson lessons[] = {
	{ "first-exchange", "first_exchange.c",
	  "two processes connect, then SEND, WRITE, READ and add", .beyond_efa = RC },
	{ "qp-states", "qp_states.c", "from RESET to RTS and ERR, and what each state allows",
	  .beyond_efa = RC },
	{ "send-recv", "send_recv.c", "posted receives, completions and unsignaled sends",
	  .beyond_efa = RC },
	{ "sge-lists", "sge_lists.c", "gather three pieces, and scatter them into two",
	  .beyond_efa = RC },
	{ "write-imm", "write_imm.c", "RDMA WRITE, and immediate data to tell the target",
	  .beyond_efa = RC },
	{ "read", "read.c", "RDMA READ from a server that does nothing", .beyond_efa = RC },
	{ "atomics", "atomics.c", "tickets by fetch-and-add, and a lock by compare-and-swap",
	  .beyond_efa = RC },
	{ "ud", "ud.c", "datagrams, and the 40 bytes in front of each",
	  .beyond_efa = "the network header of a UD receive" },
	{ "rnr", "rnr.c", "a SEND that finds no receive waits, or fails", .beyond_efa = RC },
	{ "loss", "loss.c", "RC repairs a lost answer by timeout, and a gap by NAK",
	  .beyond_efa = RC,
	  .faults = "drop,opcode=atomic-ack,nth=1; drop,opcode=write-middle,nth=2" },
	{ "wrong-key", "wrong_key.c", "a stale rkey is refused, and ends the connection",
	  .beyond_efa = RC },
	{ "rdma-cm", "rdma_cm.c", "connect by IP address, with the connection manager",
	  .beyond_efa = "rdma_cm" },
	{ "fabric-cq-data", "fabric_cq_data.c", "libfabric: remote CQ data on a send and a write",
	  .beyond_efa = NULL },
};

const struct sn_lesson *sn_lesson_next(const struct sn_lesson *lesson)
{
	return lesson + 1 < lessons + SN_ARRAY_SIZE(lessons) ? lesson + 1 : NULL;
}

const struct sn_lesson *sn_lesson_find(const char *name)
{
	const struct sn_lesson *lesson = lessons;

	while (name && lesson && strcmp(lesson->name, name) != 0)
		lesson = sn_lesson_next(lesson);
	return lesson;
}

void sn_lessons_list(FILE *out)
{
	for (const struct sn_lesson *lesson = lessons; lesson; lesson = sn_lesson_next(lesson))
		fprintf(out, "%-16s%s\n", lesson->name, lesson->summary);
}
