/*
 * A host's controls: the cables that `softnic link` has pulled, and the rules that `softnic fault`
 * has set. They lie in the host's shared memory, and only the daemon changes them. A device
 * compares their generation whenever its lock is taken, so a change holds for every later verb and
 * packet, even in a process that was stopped at the time.
 */
#ifndef SOFTNIC_HOST_CONTROLS_H
#define SOFTNIC_HOST_CONTROLS_H

#include "softnic/core/rule_list.h"
#include "softnic/host/connect.h"
#include "softnic/host/names.h"
#include "softnic/host/process_id.h"

enum {
	/* The first list is for the whole host, and each of the others for one process. */
	SN_LIVE_RULE_LISTS = 1 + 32,
	SN_REPLACED_RULE_LISTS = 8
};

/* The rules of one `softnic fault` command. */
struct sn_live_rules {
	uint64_t set_ns; /* It identifies the list, and is 0 if the list is unused. */
	/* The rules are for this process and its descendants, or for all if the PID is 0. */
	struct sn_process_id process;
	uint64_t loses_device; /* A rule is device-fatal or device-removal. */
	struct sn_rule_list list;
};

/* A reader must not trust any value to be in bounds, or a text to have an end. */
struct sn_controls {
	_Atomic uint32_t generation; /* It is odd while the daemon changes the lists. */
	/* How often each device's cable was pulled or plugged. It is odd while the cable is out. */
	_Atomic uint32_t cable_changes[SN_MAX_DEVICES];
	struct sn_live_rules lists[SN_LIVE_RULE_LISTS];
	/*
	 * The latest replaced lists that lose a device, for a process that was stopped meanwhile.
	 */
	struct sn_live_rules replaced[SN_REPLACED_RULE_LISTS];
	uint32_t replaced_count;
};

enum sn_control_action {
	SN_CONTROL_PULL_CABLE,
	SN_CONTROL_PLUG_CABLE,
	SN_CONTROL_SET_RULES,
	SN_CONTROL_COUNT_HIT
};

/* A change of the controls. It follows a hello of SN_FOR_CONTROL_CHANGE in the same message. */
struct sn_control_change {
	uint32_t action;
	uint32_t index; /* the device's index, or for a hit the rule's position in its list */
	struct sn_live_rules rules; /* A hit needs only the @set_ns. */
};

/*
 * Apply @change to @controls. Rules for the whole host replace all earlier lists. Returns 0,
 * EINVAL, or EUSERS if every list is taken by another process that still runs.
 */
int sn_controls_apply(struct sn_controls *controls, const struct sn_control_change *change);

/* Count a hit of the rule at @position in the list @set_ns, if @controls still have that list. */
void sn_controls_count_hit(struct sn_controls *controls, uint64_t set_ns, unsigned int position);

/*
 * Copy the newest list of @controls that is for the calling process to @rules, if that was set
 * after @since_ns. Returns whether there is one. The copy is torn if the generation has changed
 * meanwhile.
 */
bool sn_controls_find_rules(const struct sn_controls *controls, uint64_t since_ns,
			    struct sn_live_rules *rules);

/*
 * Copy to @rules the oldest list that loses a device, is for the calling process, and was set after
 * @since_ns and before @until_ns. It may have been replaced. Returns whether there is one.
 */
bool sn_controls_find_missed_loss(const struct sn_controls *controls, uint64_t since_ns,
				  uint64_t until_ns, struct sn_live_rules *rules);

/* Copy the controls of the daemon of @port and @key to @controls. Returns 0 or an errno. */
int sn_controls_fetch(uint16_t port, const struct sn_run_key *key, struct sn_controls *controls);

/* Have the daemon of @port and @key apply @change. Returns 0 or an errno. */
int sn_controls_request(uint16_t port, const struct sn_run_key *key,
			const struct sn_control_change *change);

/* Return whether @controls have rules for the whole host, or for a process that still runs. */
bool sn_controls_have_rules(const struct sn_controls *controls);

/* Return whether @controls have rules for the whole host, or a cable that is out. */
bool sn_controls_affect_host(const struct sn_controls *controls);

/* Return whether the cable of the device @index is out. */
static inline bool sn_controls_is_pulled(const struct sn_controls *controls, unsigned int index)
{
	return controls->cable_changes[index] % 2;
}

#endif
