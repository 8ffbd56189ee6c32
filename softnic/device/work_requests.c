#include "softnic/device/work_requests.h"

#include "softnic/device/device.h"
#include "softnic/device/rules.h"

static bool includes_request(const struct sn_fault_rule *rule, const void *subject)
{
	const struct sn_work_request *request = subject;

	return sn_rule_includes_device(rule, sn_device_of_nic(request->qp->nic)->config->index) &&
	       sn_rule_includes_work_request(rule, request);
}

/* Rules for packets must not make every request take the process's lock. */
static bool has_rule_for(const struct sn_faults *faults, const struct sn_work_request *request)
{
	for (unsigned int i = 0; i < faults->rules.count; i++)
		if (faults->rules.rules[i].action == SN_FAULT_FAIL_WORK_REQUEST &&
		    sn_rule_includes_work_request(&faults->rules.rules[i], request))
			return true;
	return false;
}

void sn_device_match_work_request(struct sn_nic *nic, const struct sn_work_request *request,
				  struct sn_injection *injection)
{
	struct sn_device *device = sn_device_of_nic(nic);
	struct sn_fault_rule rule;

	sn_faults_explain_unfit_statuses(device->faults, request);
	if (has_rule_for(device->faults, request) &&
	    sn_process_rules_match(sn_device_controls(device), SN_FAULT_FAIL_WORK_REQUEST,
				   includes_request, request, &rule))
		*injection =
			(struct sn_injection){ rule.work_request.status, sn_rule_source(&rule) };
}
