# Prints the folder $1 as a row of gzipped tars: first all its small files, then each larger one, smallest first. So a
# copy that is cut short still has whole files, each under gzip's checksum. Files of $2 bytes or more are left out.
# Standard error names the larger files, and says what could not be read.
cd "$1" || exit 1
small=65536c
find . -type f -size +$small -exec sh -c 'for file; do echo "gpulake: has $file"; done' names {} + >&2
find . -type f ! -size +$small -exec tar -cf - {} + | gzip -1 || exit 1
find . -type f -size +$small -size "-$2c" -exec ls -1Srd {} + | while IFS= read -r file; do
  tar -cf - "$file" | gzip -1 || exit 1
done
