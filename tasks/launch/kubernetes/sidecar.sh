# Keeps the folder $1 at hand until it has been copied back. The kubelet sends SIGTERM once the benchmark's container has
# ended. gpulake then has $3 seconds to begin copying, and $4 to finish; it says so with files in the folder $2.
# Failing that, the first $5 bytes of what the script $6 makes of the folder are printed as base64.
set -u
trap 'ended=1' TERM
ended=
echo "gpulake: waiting"
while [ -z "$ended" ] && [ ! -e "$2/taken" ]; do
  sleep 1 &
  wait $!
done
[ "${JOB_COMPLETION_INDEX:-0}" = 0 ] || exit 0

waited=0
while [ ! -e "$2/taken" ]; do
  limit=$3
  [ ! -e "$2/claimed" ] || limit=$4
  [ "$waited" -lt "$limit" ] || break
  sleep 1
  waited=$((waited + 1))
done
[ ! -e "$2/taken" ] || exit 0

echo "gpulake: begin"
# The runtime puts 40 bytes before each line, so short lines would bring on the log's rotation.
sh -c "$6" pack "$1" "$7" 2> "$2/said" | head -c "$5" | { base64 -w 16000 2> /dev/null || base64; }
echo "gpulake: end"
head -c 500000 "$2/said"
