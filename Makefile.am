ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) $(IBVERBS_CFLAGS) $(ISAL_CFLAGS) $(PCAP_CFLAGS) \
	$(URING_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(CHECK_CFLAGS)

noinst_LTLIBRARIES = libwire.la libnic.la

libwire_la_LIBADD = $(ISAL_LIBS) $(PCAP_LIBS)
libwire_la_SOURCES = \
	wire/bytes.h \
	wire/icrc.c wire/icrc.h \
	wire/ip.c wire/ip.h \
	wire/opcode.c wire/opcode.h \
	wire/packet.c wire/packet.h \
	wire/pcap_file.c wire/pcap_file.h

# The part of the NIC that does no I/O.
libnic_la_SOURCES = \
	softnic/counters.h \
	softnic/explain.c softnic/explain.h \
	softnic/gids.h \
	softnic/link/link.h \
	softnic/nic.c softnic/nic.h \
	softnic/objects/ah.c softnic/objects/ah.h \
	softnic/objects/completion.c softnic/objects/completion.h \
	softnic/objects/cq.c softnic/objects/cq.h \
	softnic/objects/events.h \
	softnic/objects/guard.c softnic/objects/guard.h \
	softnic/objects/memory.c softnic/objects/memory.h \
	softnic/objects/mr.c softnic/objects/mr.h \
	softnic/objects/names.c softnic/objects/names.h \
	softnic/objects/operation.c softnic/objects/operation.h \
	softnic/objects/pd.c softnic/objects/pd.h \
	softnic/objects/post.c \
	softnic/objects/qp.c softnic/objects/qp.h \
	softnic/objects/qp_modify.c \
	softnic/objects/wq.c softnic/objects/wq.h \
	softnic/profile.c softnic/profile.h \
	softnic/qpn.h \
	softnic/transport/completer.c softnic/transport/completer.h \
	softnic/transport/datagram.c softnic/transport/datagram.h \
	softnic/transport/peer.c softnic/transport/peer.h \
	softnic/transport/port.c softnic/transport/port.h \
	softnic/transport/replies.c softnic/transport/replies.h \
	softnic/transport/requester.c softnic/transport/requester.h \
	softnic/transport/responder.c softnic/transport/responder.h \
	softnic/transport/retry.c softnic/transport/retry.h \
	softnic/transport/schedule.c softnic/transport/schedule.h \
	softnic/util/list.h \
	softnic/util/map.c softnic/util/map.h \
	softnic/util/timers.c softnic/util/timers.h \
	softnic/util/util.h

check_PROGRAMS =
check_LTLIBRARIES =
EXTRA_DIST = LICENSE

include tests/unit/unit.am
