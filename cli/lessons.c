#include "cli/lessons.h"

#include <stdlib.h>
#include <string.h>

#include "softnic/util/util.h"

static const struct sn_lesson lessons[] = {
	{ "first-exchange", "first_exchange.c",
	  "two processes connect, then SEND, WRITE, READ and add", .need = SN_LESSON_NEEDS_RC },
	{ "qp-states", "qp_states.c", "from RESET to RTS and ERR, and what each state allows",
	  .need = SN_LESSON_NEEDS_RC },
	{ "send-recv", "send_recv.c", "posted receives, completions and unsignaled sends",
	  .need = SN_LESSON_NEEDS_RC },
	{ "client-server", "server.c", "a first client and server, as two programs",
	  .need = SN_LESSON_NEEDS_RDMA_CM, .second_source = "client.c" },
	{ "sge-lists", "sge_lists.c", "gather three pieces, and scatter them into two",
	  .need = SN_LESSON_NEEDS_RC },
	{ "write-imm", "write_imm.c", "RDMA WRITE, and immediate data to tell the target",
	  .need = SN_LESSON_NEEDS_RC },
	{ "read", "read.c", "RDMA READ from a server that does nothing",
	  .need = SN_LESSON_NEEDS_RC },
	{ "atomics", "atomics.c", "tickets by fetch-and-add, and a lock by compare-and-swap",
	  .need = SN_LESSON_NEEDS_RC },
	{ "inline-signaling", "inline_signaling.c",
	  "inline data, and one completion for several sends", .need = SN_LESSON_NEEDS_RC },
	{ "comp-channel", "comp_channel.c", "sleep on a completion channel instead of polling",
	  .need = SN_LESSON_NEEDS_RC },
	{ "ud", "ud.c", "datagrams, and the 40 bytes in front of each",
	  .need = SN_LESSON_NEEDS_GRH },
	{ "rnr", "rnr.c", "a SEND that finds no receive waits, or fails",
	  .need = SN_LESSON_NEEDS_RC },
	{ "credits", "credits.c", "flow control: send only when a receive is known to wait",
	  .need = SN_LESSON_NEEDS_RC },
	{ "srq", "srq.c", "three connections share one receive queue", .need = SN_LESSON_NEEDS_RC },
	{ "loss", "loss.c", "RC repairs a lost answer by timeout, and a gap by NAK",
	  .need = SN_LESSON_NEEDS_RC,
	  .faults = "drop,opcode=atomic-ack,nth=1; drop,opcode=write-middle,nth=2" },
	{ "wrong-key", "wrong_key.c", "a stale rkey is refused, and ends the connection",
	  .need = SN_LESSON_NEEDS_RC },
	{ "rdma-cm", "rdma_cm.c", "connect by IP address, with the connection manager",
	  .need = SN_LESSON_NEEDS_RDMA_CM },
	{ "measuring", "measuring.c", "how to measure latency and bandwidth",
	  .need = SN_LESSON_NEEDS_RC, .sends_many_packets = true },
	{ "failover", "failover.c", "move to a second rail when a cable is pulled, and back",
	  .need = SN_LESSON_NEEDS_RDMA_CM, .devices = 2,
	  .faults = "port-down,device=softnic0,after=7,for=400ms" },
	{ "incast", "incast.c", "four senders overflow one port, and goodput falls",
	  .need = SN_LESSON_NEEDS_RC, .devices = 5, .network = "rate=100M,buffer=256K,cc=none",
	  .sends_many_packets = true },
	{ "pfc-victim", "pfc_victim.c", "pauses prevent loss, but slow a flow to an idle port",
	  .need = SN_LESSON_NEEDS_RC, .devices = 6, .network = "rate=100M,pfc,cc=none",
	  .sends_many_packets = true },
	{ "dcqcn", "dcqcn.c", "marks and CNPs slow the right flows, and free the victim",
	  .need = SN_LESSON_NEEDS_RC, .devices = 6,
	  .network = "rate=100M,ecn=30K:120K,pfc,cc=dcqcn", .sends_many_packets = true },
	{ "fabric-cq-data", "fabric_cq_data.c", "libfabric: remote CQ data on a send and a write",
	  .need = SN_LESSON_NEEDS_NOTHING, .needs_fabric_provider = true },
};

const struct sn_lesson *sn_lesson_next(const struct sn_lesson *lesson)
{
	return lesson + 1 < lessons + SN_ARRAY_SIZE(lessons) ? lesson + 1 : NULL;
}

unsigned int sn_lesson_number(const struct sn_lesson *lesson)
{
	return lesson - lessons + 1;
}

unsigned int sn_lesson_count(void)
{
	return SN_ARRAY_SIZE(lessons);
}

bool sn_lesson_is_number(const char *text)
{
	return text[0] && !text[strspn(text, "0123456789")];
}

const struct sn_lesson *sn_lesson_find(const char *name)
{
	const struct sn_lesson *lesson = lessons;

	if (name && sn_lesson_is_number(name)) {
		unsigned long number = strtoul(name, NULL, 10);

		return number >= 1 && number <= sn_lesson_count() ? &lessons[number - 1] : NULL;
	}
	while (name && lesson && strcmp(lesson->name, name) != 0)
		lesson = sn_lesson_next(lesson);
	return lesson;
}

const char *sn_lesson_missing_need(const struct sn_lesson *lesson, const struct sn_profile *profile)
{
	if (lesson->need != SN_LESSON_NEEDS_NOTHING && sn_profile_is_ib(profile))
		return "RoCE";
	if (lesson->need == SN_LESSON_NEEDS_RC &&
	    !sn_profile_has_transport(profile, SN_RC_TRANSPORT))
		return "RC queue pairs";
	if (lesson->need == SN_LESSON_NEEDS_GRH &&
	    !sn_profile_has_transport(profile, SN_UD_TRANSPORT))
		return "the network header of a UD receive";
	if (lesson->need == SN_LESSON_NEEDS_RDMA_CM && !profile->has_rdma_cm)
		return "rdma_cm";
	return NULL;
}

void sn_lessons_list(FILE *out)
{
	for (const struct sn_lesson *lesson = lessons; lesson; lesson = sn_lesson_next(lesson))
		fprintf(out, "%2u  %-18s%s\n", sn_lesson_number(lesson), lesson->name,
			lesson->summary);
}
