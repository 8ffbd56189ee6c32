/* Why an operation failed. The number is a completion's prov_errno, and travels between peers. */
#ifndef FABRIC_PROV_FAULT_H
#define FABRIC_PROV_FAULT_H

enum sf_fault {
	SF_OK,
	SF_TRUNCATED,
	SF_CANCELED,
	SF_NO_MESSAGE,
	SF_BAD_KEY,
	SF_BAD_RANGE,
	SF_BAD_ACCESS,
	SF_BAD_CONTEXT,
	SF_NO_ANSWER,
	SF_PEER_LOST,
	SF_PEER_CLOSED,
	SF_BAD_PACKET,
	SF_NO_MEMORY,
	SF_DEVICE_ERROR,
	SF_FAULT_COUNT
};

int sf_fault_errno(enum sf_fault fault);
const char *sf_fault_text(int fault);

#endif
