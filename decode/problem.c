#include "decode/problem.h"

uint32_t dec_problem_raise(struct dec_analysis *analysis, const struct dec_packet *packet,
			   enum dec_problem_kind kind, enum dec_detail detail)
{
	struct dec_problem problem = { .kind = kind,
				       .detail = detail,
				       .packet = packet->index,
				       .about = DEC_NONE,
				       .psn = packet->parsed.psn,
				       .times = 1 };

	if (packet->connection)
		packet->connection->problems++;
	return dec_spool_append(&analysis->problems, &problem);
}

struct dec_problem *dec_problem_at(struct dec_analysis *analysis, uint32_t index)
{
	return dec_spool_modify(&analysis->problems, index);
}

struct dec_problem dec_problem_get(struct dec_analysis *analysis, uint32_t index)
{
	return *(const struct dec_problem *)dec_spool_read(&analysis->problems, index);
}

struct dec_problem *dec_problem_repeat(struct dec_analysis *analysis, uint32_t index,
				       const struct dec_packet *packet)
{
	struct dec_problem *problem = dec_problem_at(analysis, index);

	problem->times++;
	problem->lasted_ns = packet->record.time_ns - dec_packet_time_ns(analysis, problem->packet);
	return problem;
}
