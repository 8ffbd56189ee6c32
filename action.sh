#!/bin/bash
# The script of action.yml: install softnic for one job, and pass the device on to its later steps.
set -euo pipefail

root=$(dirname "$(realpath "$0")")
prefix=${RUNNER_TEMP:?only a GitHub workflow can run this script}/softnic

die() { echo "::error::softnic: $1"; exit 1; }

# with_words TEXT COMMAND...: append the words of TEXT, which may be quoted but is never expanded.
with_words() { xargs "${@:2}" <<<"$1"; }

# The job's compiler settings, such as a sanitizer, are meant for its own code.
install_softnic() (
	unset CC CFLAGS CPPFLAGS LDFLAGS LIBS
	"$root/quickstart" install build demo
	[[ -e $root/configure ]] || autoreconf -i "$root"
	mkdir -p "$prefix/build"
	cd "$prefix/build"
	with_words "$INPUT_CONFIGURE_OPTIONS" "$root/configure" --prefix="$prefix"
	make -s -j "$(nproc)" install
)

# export_environment EXPORTS: write each variable that EXPORTS changes to GITHUB_ENV. A value may
# have several lines.
export_environment() {
	local -A before=()
	local name delimiter=softnic-$SRANDOM$SRANDOM
	for name in $(compgen -e); do before[$name]=${!name}; done
	eval "$1"
	# GITHUB_ENV cannot unset a variable, and middleware takes an empty one for a setting.
	for name in "${!before[@]}"; do
		[[ -v $name ]] || die "a workflow cannot unset $name, which an earlier --middleware has set;\
 give the step its own choice with softnic run --middleware"
	done
	for name in $(printf '%s\n' "${!before[@]}" "$(compgen -e)" | sort -u); do
		[[ ${before[$name]-} == "${!name-}" ]] ||
			printf '%s<<%s\n%s\n%s\n' "$name" "$delimiter" "${!name-}" "$delimiter"
	done >>"$GITHUB_ENV"
}

case $INPUT_ENVIRONMENT in
true) ;;
false) [[ -z $INPUT_OPTIONS ]] || die "with 'environment: false', give the options to softnic run" ;;
*) die "the input 'environment' must be true or false" ;;
esac

if [[ ! -x $prefix/bin/softnic ]]; then
	echo "::group::Build softnic"
	install_softnic
	echo "::endgroup::"
fi
if [[ $INPUT_ENVIRONMENT == true ]]; then
	exports=$(with_words "$INPUT_OPTIONS" "$prefix/bin/softnic" env) ||
		die "softnic env has refused its options; see above"
	[[ $exports == 'export '* ]] || die "the input 'options' cannot have --help"
fi
with_words "$INPUT_OPTIONS" "$prefix/bin/softnic" doctor || die "the device cannot work; see above"
echo "$prefix/bin" >>"$GITHUB_PATH"
[[ $INPUT_ENVIRONMENT == false ]] || export_environment "$exports"
