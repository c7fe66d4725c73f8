# shellcheck shell=bash
# Installs those of the named Debian packages that are not there yet, and says so first.
install_packages() {
  local package missing=() as_root=()
  for package; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q ' installed$' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if ! type apt-get "${as_root[@]}" &>/dev/null; then
    echo "Missing, under their Debian names: ${missing[*]}" >&2
    echo "Installing them takes apt-get, and root or sudo. docs/install.md has other ways." >&2
    return 1
  fi
  echo "Installing Debian packages: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}
