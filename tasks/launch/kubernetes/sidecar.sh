# The kubelet sends a sidecar SIGTERM once the benchmark's container has ended. This one then prints the folder $1
# as a base64 tar.gz of at most $2 bytes, leaving out the largest files until it fits. $3 is a scratch folder.
set -u
trap 'ended=1' TERM
ended=
echo "gpulake: waiting"
while [ -z "$ended" ]; do
  sleep 1 &
  wait $!
done
cd "$1" || exit 0
find . -type f -exec ls -1Sd {} + > "$3/files"
while tar -cf - -T "$3/files" 2> "$3/errors" | gzip -1 | head -c "$(($2 + 1))" > "$3/archive" &&
  [ "$(wc -c < "$3/archive")" -gt "$2" ]; do
  echo "gpulake: left out $(head -n 1 "$3/files")"
  tail -n +2 "$3/files" > "$3/rest" && mv "$3/rest" "$3/files"
done
echo "gpulake: begin"
base64 < "$3/archive"
echo "gpulake: end"
