#!/usr/bin/env bash
# tcp.sh PROGRAM: solves on two hosts that share files but no memory, and compares with one process. The hosts
# are namespaces joined by a virtual cable and to nothing else. Needs root and iproute2.
set -euo pipefail
tikho=$(realpath "$1")
(($$ == 1)) || exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

unshare --net --uts --ipc --mount sh -c 'mount -t tmpfs none /dev/shm && touch ready && exec sleep 3600' &
far=$!
timeout 30 sh -c 'until [ -e ready ]; do sleep 0.05; done'
cat >on-far <<END
#!/bin/sh
shift # the host's name
exec nsenter --target $far --net --uts --ipc --mount --wd="$work" sh -c "\$*"
END
chmod +x on-far

ip link add cable type veth peer name cable netns "$far"
bring_up() { echo "hostname $1; ip link set lo up; ip address add $2/30 dev cable; ip link set cable up"; }
sh -ec "$(bring_up near 10.0.0.1)"
./on-far far "set -e; $(bring_up far 10.0.0.2)"

bytes_received() { awk '$1 == "cable:" { print $2 }' /proc/net/dev; }

for route in svd lsqr partial; do
  grid=(--alpha 1)
  [[ $route != partial ]] || grid=(--rank 6)
  solve=("$tikho" solve --problem tomo --size 24 --method "$route" "${grid[@]}" --quiet --format csv)
  "${solve[@]}" --out "$route-alone" >/dev/null
  before=$(bytes_received)
  timeout 120 mpirun --host 10.0.0.1:2,10.0.0.2:2 -n 4 --bind-to none --mca plm_rsh_agent "$work/on-far" \
    --mca pml ob1 --mca btl self,tcp --mca mpi_yield_when_idle 1 "${solve[@]}" --out "$route" >/dev/null
  paste "$route/x.csv" "$route-alone/x.csv" | awk -v route="$route" -v bytes=$(($(bytes_received) - before)) '
    { difference += ($1 - $2) ^ 2; size += $2 ^ 2 }
    END {
      error = sqrt(difference / size)
      printf "%s: %d bytes came over the cable, and x differs by %.1e\n", route, bytes, error
      exit !(bytes > 100000 && error < 2e-6)
    }'
done
