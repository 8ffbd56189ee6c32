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
	sn_lease_own_block(lease)->capture_identity = sn_pcap_identity(capture->file);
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

static bool shares_file(const struct sn_capture *capture, uint32_t qpn_block)
{
	return sn_lease_block(capture->lease, qpn_block)->capture_identity ==
	       sn_pcap_identity(capture->file);
}

/*
 * Return whether the sender of the received packet @tap_record has already written it to the file.
 */
static bool is_recorded_by_sender(const struct sn_capture *capture, const struct sn_nic *nic,
				  const struct sn_tap_record *tap_record)
{
	if (capture->is_from_daemon || tap_record->ip_udp->src_port != capture->lease->port ||
	    !sn_is_host_address(nic->gids, &tap_record->ip_udp->src))
		return false;
	if (tap_record->peer_qpn)
		return shares_file(capture, sn_qpn_block(tap_record->peer_qpn));

	/*
	 * A packet that belongs to no connection does not name its sender, so assume that it was
	 * recorded if any possible sender shares the file.
	 */
	for (uint32_t qpn_block = 0; qpn_block < SN_QPN_BLOCKS; qpn_block++)
		if (qpn_block == capture->lease->qpn_block ? capture->sent_to_self
							   : shares_file(capture, qpn_block))
			return true;
	return false;
}

static int append_packet(struct sn_capture *capture, const struct sn_tap_record *tap_record)
{
	const struct sn_lease *lease = capture->lease;
	struct sn_ip_udp_info ip_udp = *tap_record->ip_udp;
	const uint8_t *bytes = tap_record->bytes;
	uint8_t resealed[SN_MAX_PACKET_BYTES];
	struct timeval now;

	/*
	 * Wireshark recognises RoCE by its port, so show the named port in place of a private one.
	 */
	if (lease->port != lease->named_port && tap_record->len_bytes <= sizeof(resealed)) {
		ip_udp.src_port = ip_udp.dst_port = lease->named_port;
		bytes = memcpy(resealed, bytes, tap_record->len_bytes);
		if (sn_icrc_verify(tap_record->ip_udp, bytes, tap_record->len_bytes))
			sn_icrc_seal(&ip_udp, resealed, tap_record->len_bytes);
	}
	gettimeofday(&now, NULL);
	return sn_pcap_append(capture->file, now, &ip_udp, bytes, tap_record->len_bytes);
}

void sn_capture_record(struct sn_capture *capture, struct sn_nic *nic,
		       const struct sn_tap_record *tap_record)
{
	if (!capture->file ||
	    (!tap_record->sent && is_recorded_by_sender(capture, nic, tap_record)))
		return;
	if (tap_record->sent && sn_qpn_block(tap_record->peer_qpn) == capture->lease->qpn_block)
		capture->sent_to_self = true;

	int err = append_packet(capture, tap_record);

	if (err) {
		sn_log_warn(nic, "--pcap: the capture ends here, and the program goes on: %s",
			    strerror(err));
		sn_capture_close(capture);
	}
}
