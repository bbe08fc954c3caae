#!/bin/sh
# Runs ifef as the owner of the working folder, so that the caller owns what it writes.
# With nothing mounted that is the user ifef. It is root only if root owns the mount, which is
# also how a rootless engine shows the caller. A user given with --user is left as it is.
set -eu

owner=$(stat -c %u .)
if [ "$(id -u)" = 0 ] && [ "$owner" != 0 ]; then
  group=$(stat -c %g .)
  # Groups from --group-add stay, since a GPU's device files may need one. Root's own goes.
  groups=$(id -G | tr ' ' '\n' | sed "s/^0\$/$group/" | paste -sd, -)
  exec setpriv --reuid "$owner" --regid "$group" --groups "$groups" --no-new-privs ifef "$@"
fi
exec ifef "$@"
