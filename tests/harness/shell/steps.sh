# shellcheck shell=bash
# Running port-steps, whose source lists the steps.

# expect_lines NAME LINE...: fail unless NAME printed exactly these lines.
expect_lines() {
	expect_equal "the output of $1" "$(<"$1.out")" "$(printf '%s\n' "${@:2}")"
}

# steps STEP...: run them as the process steps, under softnic run with OPTIONS. The steps may
# change what every program of the host sees, so the test must have a host of its own.
steps() {
	need_namespaces
	run steps softnic run "${OPTIONS[@]}" -- port-steps "$@"
	may_explain steps
}
