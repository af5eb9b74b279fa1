#!/bin/sh
# Finds Java 17 or newer, else installs it where that needs no password, else says how.
set -eu

has_java() {
  major=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p')
  [ "${major:-0}" -ge 17 ]
}
has() { command -v "$1" >/dev/null 2>&1; }

has_java && exit 0

sudo="sudo "
[ "$(id -u)" = 0 ] && sudo=""
if has apt-get; then
  apt="${sudo}apt-get install -y"
  install="${sudo}apt-get update && ($apt openjdk-17-jre-headless || $apt openjdk-21-jre-headless)"
elif has dnf; then
  install="${sudo}dnf install -y java-21-openjdk-headless"
elif has zypper; then
  install="${sudo}zypper --non-interactive install java-17-openjdk-headless"
elif has pacman; then
  install="${sudo}pacman -S --noconfirm jre17-openjdk-headless"
elif has brew; then
  sudo=""
  install="brew install openjdk@17 && brew link --force openjdk@17"
else
  echo "Spark needs Java 17 or newer. With conda: conda install -c conda-forge openjdk=17" >&2
  exit 2
fi

if [ -z "$sudo" ] || sudo -n true 2>/dev/null; then
  echo "Installing Java: $install" >&2
  sh -c "$install" && has_java && exit 0
fi
echo "Spark needs Java 17 or newer. Run this, then make again:" >&2
echo "  $install" >&2
[ -z "${JAVA_HOME:-}" ] || echo "JAVA_HOME is $JAVA_HOME: unset it, or point it at the new Java." >&2
exit 2
