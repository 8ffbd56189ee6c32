#include "softnic/link/capture.h"

#include <string.h>

bool sn_capture_open(struct sn_capture *capture, const char *path, const struct sn_lease *lease,
		     struct sn_why *why)
{
	char error[SN_PCAP_ERROR_BYTES];

	*capture = (struct sn_capture){ .file = sn_pcap_open(path, false, error), .lease = lease };
	if (!capture->file)
		return sn_because(why, "--pcap: %s", error);
	sn_pcap_set_fd(capture->file, sn_fd_keep(sn_pcap_fd(capture->file)));
	sn_fd_mark_for_child(sn_pcap_fd(capture->file));
	lease->board->ranges[lease->range].capture_identity = sn_pcap_identity(capture->file);
	return true;
}

void sn_capture_close(struct sn_capture *capture)
{
	if (capture->file && !sn_fd_is_lost(sn_pcap_fd(capture->file))) {
		sn_fd_let_go(sn_pcap_fd(capture->file));
		sn_pcap_close(capture->file);
	}
	capture->file = NULL;
}

static bool shares_file(const struct sn_capture *capture, uint32_t range)
{
	return capture->lease->board->ranges[range].capture_identity ==
	       sn_pcap_identity(capture->file);
}

static bool sender_recorded(const struct sn_capture *capture, const struct sn_nic *nic,
			    const struct sn_sighting *sighting)
{
	if (capture->is_from_daemon || sighting->envelope->src_port != capture->lease->port ||
	    !sn_gids_include(nic->gids, &sighting->envelope->src))
		return false;
	if (sighting->peer_qpn)
		return shares_file(capture, sn_qpn_range(sighting->peer_qpn));

	/* A packet for no connection names no sender, so ask if it could be one of ours. */
	for (uint32_t range = 0; range < SN_RANGES; range++)
		if (range == capture->lease->range ? capture->sent_to_self
						   : shares_file(capture, range))
			return true;
	return false;
}

static int append(struct sn_capture *capture, const struct sn_sighting *sighting)
{
	const struct sn_lease *lease = capture->lease;
	struct sn_envelope envelope = *sighting->envelope;
	const uint8_t *bytes = sighting->bytes;
	uint8_t resealed[SN_MAX_PACKET_BYTES];
	struct timeval now;

	/* A private port is our own affair, and Wireshark knows RoCE by its port. */
	if (lease->port != lease->named_port && sighting->len_bytes <= sizeof(resealed)) {
		envelope.src_port = envelope.dst_port = lease->named_port;
		bytes = memcpy(resealed, bytes, sighting->len_bytes);
		if (sn_icrc_verify(sighting->envelope, bytes, sighting->len_bytes))
			sn_icrc_seal(&envelope, resealed, sighting->len_bytes);
	}
	gettimeofday(&now, NULL);
	return sn_pcap_append(capture->file, now, &envelope, bytes, sighting->len_bytes);
}

void sn_capture_record(struct sn_capture *capture, struct sn_nic *nic,
		       const struct sn_sighting *sighting)
{
	if (!capture->file || (!sighting->sent && sender_recorded(capture, nic, sighting)))
		return;
	if (sighting->sent && sn_qpn_range(sighting->peer_qpn) == capture->lease->range)
		capture->sent_to_self = true;

	int err = append(capture, sighting);

	if (err) {
		sn_explain(nic, "--pcap: the capture ends here, and the program goes on: %s",
			   strerror(err));
		sn_capture_close(capture);
	}
}
