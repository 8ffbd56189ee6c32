#include "cli/exercise/catalog.h"

#include <string.h>

#include "softnic/util/util.h"

/* Each lost packet may cost a timeout of 268 ms, so a QP loses only one. */
#define RC_FAULTS "delay=1ms; duplicate=10%; drop,nth=3"

static const struct sn_question capture_questions[] = {
	{ "lost", "A sequence NAK names the PSN that the server expected and did not get." },
	{ "wrong", "The client recovered from the first NAK. Find the request that it did not "
		   "recover from, and give the PSN of that request's first packet." },
	{ "status", "The kind of the NAK decides the status, and the decoder names it under "
		    "Problems. Write only that name, which starts with IBV_WC_." },
	{ "cause", "Compare the refused request with those that succeeded. Which of its fields "
		   "differs? Write only one of the four words." },
	{ "address", "Count the records before the refused one. Where is the oldest record?" },
	{ 0 }
};

static const struct sn_exercise exercises[] = {
	{ "connect", "take an RC queue pair from RESET to RTS", RC_FAULTS,
	  .required_requests = SN_REQUEST_SEND | SN_REQUEST_WRITE | SN_REQUEST_READ,
	  .request_hint = "connect_qp() only connects the QP, and then the driver uses it." },
	{ "echo", "an echo server, by SEND and receive", RC_FAULTS,
	  .required_requests = SN_REQUEST_SEND,
	  .request_hint = "The client waits with a receive, so the reply must be IBV_WR_SEND. An "
			  "opcode that is left at 0 means RDMA WRITE." },
	{ "gather", "send a message that lies in three pieces, without copying it", RC_FAULTS,
	  .required_requests = SN_REQUEST_SEND,
	  .request_hint = "The peer waits with a receive, so the message must be IBV_WR_SEND. An "
			  "opcode that is left at 0 means RDMA WRITE." },
	{ "datagram", "answer UD datagrams from clients that you do not know", "delay=1ms",
	  .required_requests = SN_REQUEST_SEND, .request_hint = "UD has only SEND." },
	{ "stream", "stream blocks by RDMA WRITE, with few completions", RC_FAULTS,
	  .required_requests = SN_REQUEST_WRITE,
	  .request_hint = "The peer posts no receive, so each block must be IBV_WR_RDMA_WRITE." },
	{ "lookup", "a key-value lookup, by RDMA READ", RC_FAULTS,
	  .required_requests = SN_REQUEST_READ,
	  .request_hint = "The server's CPU takes no part in a lookup, so use only "
			  "IBV_WR_RDMA_READ." },
	{ "ring", "a ring buffer, by RDMA WRITE with immediate data", RC_FAULTS,
	  .required_requests = SN_REQUEST_WRITE_IMM | SN_REQUEST_READ,
	  .request_hint = "A message must be one IBV_WR_RDMA_WRITE_WITH_IMM, which both places "
			  "the data and tells the consumer. The producer learns of free slots by "
			  "RDMA READ." },
	{ "lock", "a lock in another host's memory, by atomics", RC_FAULTS,
	  .required_requests = SN_REQUEST_COMPARE_SWAP, .optional_requests = SN_REQUEST_READ,
	  .request_hint = "Another client may take the lock between two of your requests. Only "
			  "IBV_WR_ATOMIC_CMP_AND_SWP tests the word and sets it in one step." },
	{ "capture", "find the bug in a capture", "drop,opcode=write-first,nth=2",
	  .questions = capture_questions },
};

const struct sn_exercise *sn_exercise_next(const struct sn_exercise *exercise)
{
	return exercise + 1 < exercises + SN_ARRAY_SIZE(exercises) ? exercise + 1 : NULL;
}

const struct sn_exercise *sn_exercise_find(const char *name)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(exercises); i++)
		if (!strcmp(name, exercises[i].name))
			return &exercises[i];
	return NULL;
}

void sn_exercises_list(FILE *out)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(exercises); i++)
		fprintf(out, "%-16s%s\n", exercises[i].name, exercises[i].summary);
}
