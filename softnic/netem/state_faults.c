#include "softnic/netem/state_faults.h"

#include "softnic/netem/match.h"

static void explain_port_down(struct sn_faults *faults)
{
	struct sn_nic *nic = faults->nic;

	if (nic->port_down_source)
		sn_log_warn(nic,
			    "%s: the port goes down by an injected fault, and no packet leaves or "
			    "arrives",
			    nic->port_down_source);
	else
		sn_log_verbose(nic, "the port goes down, because %s is down or has no carrier",
			       nic->gids->ifname);
}

/* @rule is a port-down that is in force, or NULL. */
static void set_port_state(struct sn_faults *faults, const struct sn_fault_rule *rule)
{
	struct sn_nic *nic = faults->nic;
	bool is_down = rule || faults->link_state != SN_LINK_UP;

	if (is_down == nic->is_port_down)
		return;
	nic->is_port_down = is_down;
	if (is_down) {
		nic->port_down_source =
			faults->link_state == SN_LINK_PULLED ? "softnic link" : NULL;
		if (rule) {
			nic->port_down_source = sn_rule_source(rule);
			nic->counters.injected_port_downs++;
			faults->ops->count_hit(nic, rule);
		}
		explain_port_down(faults);
	} else if (nic->port_down_source) {
		sn_log_warn(nic, "%s: the port is active again", nic->port_down_source);
	}
	faults->ops->port_event(nic, is_down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
}

static void schedule_run(struct sn_faults *faults, uint64_t at_ns)
{
	faults->next_state_fault_ns = sn_min(faults->next_state_fault_ns, at_ns);
}

/* Give the port the state that the rules specify for @at_ns, and schedule their next change. */
static void update_port(struct sn_faults *faults, uint64_t at_ns)
{
	const struct sn_fault_rule *in_force = NULL;

	at_ns = faults->port_set_ns = sn_max(at_ns, faults->port_set_ns);
	for (unsigned int i = 0; i < faults->rules.count; i++) {
		const struct sn_fault_rule *rule = &faults->rules.rules[i];
		uint64_t start_ns = faults->starts_ns[i];
		uint64_t end_ns = rule->span.ns ? start_ns + rule->span.ns : SN_NEVER;

		if (at_ns < start_ns || rule->action == SN_FAULT_QP_ERROR) {
			schedule_run(faults, start_ns);
		} else if (at_ns < end_ns) {
			in_force = rule;
			schedule_run(faults, end_ns);
		}
	}
	set_port_state(faults, in_force);
}

void sn_faults_set_link(struct sn_faults *faults, enum sn_link_state state)
{
	sn_state_faults_run(faults);
	faults->link_state = state;
	update_port(faults, faults->nic->now_ns);
}

void sn_state_faults_restart(struct sn_faults *faults)
{
	for (unsigned int i = 0; i < faults->rules.count; i++) {
		const struct sn_fault_rule *rule = &faults->rules.rules[i];
		bool is_timed = sn_rule_is_timed_failure(rule) ||
				(rule->action == SN_FAULT_PORT_DOWN && !rule->after.count);

		faults->starts_ns[i] =
			is_timed ? sn_rule_start_ns(rule, faults->opened_ns) + rule->after.ns
				 : SN_NEVER;
	}
	faults->sent_packets = 0;
	update_port(faults, faults->nic->now_ns);
}

void sn_state_faults_count_packet(struct sn_faults *faults)
{
	uint64_t before = faults->sent_packets++;

	if (sn_faults_are_past_packet_limit(faults))
		faults->outage_change_ns = faults->nic->now_ns;
	for (unsigned int i = 0; before && i < faults->rules.count; i++) {
		const struct sn_fault_rule *rule = &faults->rules.rules[i];

		if (rule->action == SN_FAULT_PORT_DOWN && rule->after.count == before) {
			faults->starts_ns[i] = faults->nic->now_ns;
			update_port(faults, faults->nic->now_ns);
		}
	}
}

void sn_state_faults_mark_qp(struct sn_faults *faults, struct sn_flow *flow)
{
	flow->must_fail = flow->qpn;
	schedule_run(faults, faults->nic->now_ns);
}

static void mark_running_qps(struct sn_faults *faults, const struct sn_fault_rule *rule)
{
	const struct sn_map *qps = &faults->nic->qps;

	for (uint32_t i = 0; i < qps->capacity; i++) {
		const struct sn_qp *qp = qps->slots[i].value;

		if (!qp || !sn_qp_is_receiving(qp))
			continue;

		struct sn_flow *flow = sn_flow_of_qp(&faults->flows, qp);

		if ((rule->nth_qp && rule->nth_qp != flow->nth_qp) ||
		    !sn_rule_includes_peer(rule, &qp->route.dst))
			continue;
		flow->must_fail = flow->qpn;
		faults->ops->count_hit(faults->nic, rule);
		faults->nic->fault_source = sn_rule_source(rule);
	}
}

static void fail_marked_qps(struct sn_faults *faults)
{
	const struct sn_map *qps = &faults->nic->qps;
	const struct sn_map *flows = &faults->flows.by_qpn;

	for (uint32_t i = 0; i < flows->capacity; i++) {
		struct sn_flow *flow = flows->slots[i].value;

		if (!flow || !flow->must_fail)
			continue;

		struct sn_qp *qp = sn_map_get(qps, flow->qpn);

		if (qp && sn_qp_is_receiving(qp)) {
			faults->nic->counters.injected_qp_errors++;
			sn_log_warn(qp,
				    "%s: IBV_EVENT_QP_FATAL is injected, and flushes both queues",
				    faults->nic->fault_source);
			sn_qp_raise(qp, IBV_EVENT_QP_FATAL);
			sn_qp_enter_error(qp);
		}
		flow->must_fail = false;
	}
}

void sn_state_faults_run(struct sn_faults *faults)
{
	/* Apply the changes one at a time, so that a late run still raises every port event. */
	while (faults->next_state_fault_ns <= faults->nic->now_ns) {
		uint64_t at_ns = faults->next_state_fault_ns;

		for (unsigned int i = 0; i < faults->rules.count; i++) {
			const struct sn_fault_rule *rule = &faults->rules.rules[i];

			if (rule->action == SN_FAULT_QP_ERROR && faults->starts_ns[i] <= at_ns) {
				faults->starts_ns[i] = SN_NEVER;
				mark_running_qps(faults, rule);
			}
		}
		faults->next_state_fault_ns = SN_NEVER;
		update_port(faults, at_ns);
		fail_marked_qps(faults);
	}
}
