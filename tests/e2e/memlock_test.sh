# shellcheck shell=bash
# --memlock and device memory, as stock programs meet them.

# refuses PATTERN OPTION...: ibv_rc_pingpong, with a buffer of 1 MiB, fails with that explanation.
refuses() {
	need ibv_rc_pingpong
	run_to_status 1 program softnic run "${@:2}" -- ibv_rc_pingpong -g 0 -s 1048576
	expect_explanation program "$1"
}
add_test refused/mr refuses 'ibv_reg_mr: it pins 1024 KiB.* above --memlock, 512 KiB' --memlock 512K
add_test refused/cq refuses 'ibv_create_cq: .* already pin 1024 KiB' --memlock 1M

# passes SOFTNIC-OPTION PINGPONG-OPTION...
passes() {
	OPTIONS+=("$1")
	pair ibv_rc_pingpong -g 0 -n 20 "${@:2}"
}
add_test within-the-limit passes --memlock=2M -s 1048576
add_test unlimited passes --memlock=unlimited
add_test on-demand-pins-nothing passes --memlock=256K -s 1048576 --odp
add_test device-memory-pins-nothing passes --memlock=128K -s 131072 --dm -c
