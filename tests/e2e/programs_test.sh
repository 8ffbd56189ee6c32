# shellcheck shell=bash
# Stock programs, and verbs-compare, on each back end and each kind of link.

devinfo() {
	local mtu=4096
	[[ $SERVER_ADDRESS == 127.0.0.1 ]] || mtu=1024
	need ibv_devinfo
	run devinfo softnic run "${OPTIONS[@]}" -- ibv_devinfo -v -d softnic0
	expect_match '^hca_id:\s+softnic0$' devinfo.out
	expect_match 'state:\s+PORT_ACTIVE' devinfo.out
	expect_match 'link_layer:\s+Ethernet' devinfo.out
	expect_match "active_mtu:\s+$mtu " devinfo.out
	expect_count 2 "GID\[ +[01]\]:\s+::ffff:$SERVER_ADDRESS, RoCE v2" devinfo.out
}
add_test_everywhere devinfo devinfo

pingpong() {
	need "$1"
	pair "$@" -g 0 -n 50 -c
	expect_match '^50 iters in' server.out
	expect_match '^50 iters in' client.out
	expect_count 0 'invalid data' server.out
}
add_test_everywhere rc_pingpong pingpong ibv_rc_pingpong
add_test_everywhere rc_pingpong-events pingpong ibv_rc_pingpong -e
add_test_everywhere ud_pingpong pingpong ibv_ud_pingpong -s 1024
add_test_everywhere ud_pingpong-events pingpong ibv_ud_pingpong -s 1024 -e

add_test_everywhere srq_pingpong pingpong ibv_srq_pingpong
add_test_everywhere uc_pingpong pingpong ibv_uc_pingpong
add_test_everywhere rc_pingpong-wr pingpong ibv_rc_pingpong -N
add_test_per_io rc_pingpong-odp pingpong ibv_rc_pingpong -o
add_test_per_io rc_pingpong-implicit pingpong ibv_rc_pingpong -o -O
add_test_per_io rc_pingpong-prefetch pingpong ibv_rc_pingpong -o -P

timestamps() {
	pingpong ibv_rc_pingpong -t
	expect_match '^Max receive completion clock cycles = [1-9]' client.out
}
add_test_per_io rc_pingpong-timestamps timestamps

for tool in ib_{send,write,read,atomic}_{lat,bw}; do
	add_test_everywhere "$tool" perftest "$tool" 20
done

add_test_everywhere ib_send_bw-uc perftest ib_send_bw 20 -c UC -s 8192
add_test_everywhere ib_write_lat-uc perftest ib_write_lat 20 -c UC
add_test_everywhere ib_send_bw-srq perftest ib_send_bw 200 --use-srq

add_test_everywhere compare compare -s 1M
add_test_everywhere compare-events compare -s 64K --events
add_test_everywhere compare-ipv6 compare -s 64K -g 2 --only send,write-imm,read,atomics,mtus,ud
