#include "softnic/link/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "softnic/os/valgrind.h"
#include "softnic/os/write_signals.h"

void sn_capture_forget_earlier_holder(const struct sn_lease *lease, const struct sn_gid_table *gids)
{
	struct sn_lab_captures *lab = sn_lab_captures_map();

	sn_lab_captures_forget_senders(lab, gids, lease->qpn_block);
	sn_lab_captures_unmap(lab);
}

/* Return the size that the file may reach, or 0. The file must end within RLIMIT_FSIZE too. */
static uint64_t choose_limit_bytes(const struct sn_settings *settings)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    (settings->pcap_limit_bytes && settings->pcap_limit_bytes <= limit.rlim_cur))
		return settings->pcap_limit_bytes;
	return sn_max(limit.rlim_cur, 1);
}

bool sn_capture_open(struct sn_capture *capture, const struct sn_settings *settings,
		     const struct sn_lease *lease, struct sn_why *why)
{
	const struct sn_pcap_options options = { .snap_bytes = settings->snap_bytes,
						 .limit_bytes = choose_limit_bytes(settings) };
	char error[SN_PCAP_ERROR_BYTES];

	*capture = (struct sn_capture){
		.file = sn_pcap_open(settings->pcap, &options, error),
		.lease = lease,
		.limit_bytes = options.limit_bytes,
		.is_limited_by_ulimit = options.limit_bytes != settings->pcap_limit_bytes,
	};
	if (!capture->file)
		return sn_because(why, "--pcap: %s", error);
	sn_pcap_set_fd(capture->file, sn_fd_keep(sn_pcap_fd(capture->file)));
	sn_fd_mark_for_child(sn_pcap_fd(capture->file));
	sn_lease_own_block(lease)->capture_identity = sn_pcap_identity(capture->file);
	capture->lab = sn_lab_captures_map();
	return true;
}

void sn_capture_close(struct sn_capture *capture)
{
	if (capture->file && !sn_fd_is_lost(sn_pcap_fd(capture->file))) {
		sn_fd_let_go(sn_pcap_fd(capture->file));
		sn_pcap_close(capture->file);
	}
	capture->file = NULL;
	sn_lab_captures_unmap(capture->lab);
	capture->lab = NULL;
}

static bool shares_file(const struct sn_capture *capture, uint32_t qpn_block)
{
	return sn_lease_block(capture->lease, qpn_block)->capture_identity ==
	       sn_pcap_identity(capture->file);
}

/* Return whether the sender of @tap_record, which is on this host, has written it to the file. */
static bool is_recorded_by_local_sender(const struct sn_capture *capture,
					const struct sn_tap_record *tap_record)
{
	if (capture->is_from_daemon || tap_record->ip_udp->src_port != capture->lease->port)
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

/*
 * Return whether the sender or another receiver has written the received @tap_record to the file.
 */
static bool is_recorded_by_another(const struct sn_capture *capture, const struct sn_nic *nic,
				   const struct sn_tap_record *tap_record)
{
	const struct in6_addr *src = &tap_record->ip_udp->src;
	uint64_t identity = sn_pcap_identity(capture->file);
	bool is_local = sn_is_host_address(nic->gids, src);
	struct sn_packet packet;

	if (is_local && is_recorded_by_local_sender(capture, tap_record))
		return true;
	if (!capture->lab)
		return false;

	bool is_parsed = !sn_packet_parse(&packet, tap_record->bytes, tap_record->len_bytes);

	if (is_parsed && sn_lab_captures_take_daemon_ack(capture->lab, src, &packet))
		return false;
	/* The daemon's CM messages name a QP of block 0, which no device holds. */
	if (!is_local &&
	    sn_lab_captures_has_sender(capture->lab, src, tap_record->peer_qpn, identity))
		return true;
	return is_parsed && packet.dest_qpn == SN_MULTICAST_QPN &&
	       !sn_lab_captures_claim_multicast(capture->lab, src, &packet, identity);
}

/* This precedes the sending of @tap_record, so its receiver finds the announcement. */
static void announce_sender(struct sn_capture *capture, const struct sn_tap_record *tap_record)
{
	if (sn_qpn_block(tap_record->peer_qpn) == capture->lease->qpn_block)
		capture->sent_to_self = true;
	if (!capture->lab || sn_addr_equal(&capture->announced_src, &tap_record->ip_udp->src))
		return;
	capture->announced_src = tap_record->ip_udp->src;
	sn_lab_captures_add_sender(capture->lab, &capture->announced_src, capture->lease->qpn_block,
				   sn_pcap_identity(capture->file));
}

/* Returns whether the file's batch has room for another packet. */
static bool add_packet(struct sn_capture *capture, const struct sn_tap_record *tap_record)
{
	const struct sn_lease *lease = capture->lease;
	struct sn_ip_udp_info ip_udp = *tap_record->ip_udp;
	struct timeval now;

	/* A program may send bytes that it never set, and on hardware memcheck says nothing. */
	(void)VALGRIND_MAKE_MEM_DEFINED(tap_record->bytes, tap_record->len_bytes);
	/*
	 * Wireshark recognises RoCE by its port, so show the named port in place of a private one.
	 * The ICRC covers the ports, so a right one is computed again, and a wrong one stays.
	 */
	if (lease->port != lease->named_port && tap_record->len_bytes <= SN_MAX_PACKET_BYTES) {
		if (!ip_udp.lacks_icrc &&
		    sn_pcap_keeps_icrc(capture->file, &ip_udp, tap_record->len_bytes))
			ip_udp.lacks_icrc =
				sn_icrc_verify(&ip_udp, tap_record->bytes, tap_record->len_bytes);
		ip_udp.src_port = ip_udp.dst_port = lease->named_port;
	}
	gettimeofday(&now, NULL);
	return sn_pcap_add(capture->file, now, &ip_udp, tap_record->bytes, tap_record->len_bytes);
}

/* A writer that loses the race for the file's last bytes may write at RLIMIT_FSIZE. */
static enum sn_pcap_result write_batch(struct sn_capture *capture)
{
	struct sn_write_signals signals;

	if (!capture->is_limited_by_ulimit)
		return sn_pcap_flush(capture->file);
	sn_write_signals_block(&signals);

	enum sn_pcap_result result = sn_pcap_flush(capture->file);
	int err = result == SN_PCAP_FAILED ? errno : 0;

	sn_write_signals_restore(&signals, err);
	errno = err;
	return err == EFBIG ? SN_PCAP_WAS_FULL : result;
}

void sn_capture_flush(struct sn_capture *capture, struct sn_nic *nic)
{
	if (!capture->file)
		return;

	switch (write_batch(capture)) {
	case SN_PCAP_WRITTEN:
		return;
	case SN_PCAP_GREW_LARGE:
		sn_log_warn(
			nic,
			"--pcap: the capture has passed %" PRIu64 " GiB and may fill the disk; "
			"bound it with --pcap-limit, or keep only the headers with --snaplen %d",
			SN_PCAP_LARGE_BYTES >> 30, SN_PCAP_MIN_SNAP_BYTES);
		return;
	case SN_PCAP_REACHED_LIMIT:
		sn_log_warn(nic,
			    "--pcap: the capture ends here, and the program goes on: %s allows the "
			    "file %" PRIu64 " byte%s",
			    capture->is_limited_by_ulimit ? "ulimit -f" : "--pcap-limit",
			    capture->limit_bytes, sn_plural_s(capture->limit_bytes));
		break;
	case SN_PCAP_WAS_FULL:
		break;
	case SN_PCAP_FAILED:
		sn_log_warn(nic, "--pcap: the capture ends here, and the program goes on: %s",
			    strerror(errno));
		break;
	}
	sn_capture_close(capture);
}

void sn_capture_record(struct sn_capture *capture, struct sn_nic *nic,
		       const struct sn_tap_record *tap_record)
{
	if (!capture->file ||
	    (!tap_record->sent && is_recorded_by_another(capture, nic, tap_record)))
		return;
	if (tap_record->sent)
		announce_sender(capture, tap_record);
	/* A received packet is about to take effect, in memory that the program may be watching. */
	if (!add_packet(capture, tap_record) || !tap_record->sent)
		sn_capture_flush(capture, nic);
}

void sn_capture_record_pause(struct sn_capture *capture, struct sn_nic *nic,
			     const struct sn_pfc_frame *frame)
{
	uint8_t bytes[SN_PFC_FRAME_BYTES];
	struct timeval now;

	if (!capture->file)
		return;
	sn_pfc_frame_encode(bytes, frame);
	gettimeofday(&now, NULL);
	if (!sn_pcap_add_frame(capture->file, now, bytes, sizeof(bytes)))
		sn_capture_flush(capture, nic);
}
