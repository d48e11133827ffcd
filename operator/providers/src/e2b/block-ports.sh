#!/bin/sh
# Drops connections from outside to all but the ports $1, now and early in each later boot.
# The file $2 then says so.
set -eu

# All that E2B's edge sends comes to this address. From there envd forwards it to localhost.
address=169.254.0.21
units=/etc/systemd/system

refuse() {
    echo "$1"
    exit 1
}
command -v iptables-restore >/dev/null || refuse "its template has no iptables"
test -d /run/systemd/system || refuse "its template does not boot with systemd"
grep -qwF $address /proc/net/fib_trie || refuse "it does not have the address $address"

# The raw table comes before Docker's forwarding of ports, and before any firewall of the user's.
block="iptables-restore --wait --noflush <<END && touch $2
*raw
:sandyard -
-A sandyard -p tcp --syn -m multiport ! --dports $1 -j DROP
-I PREROUTING ! -s $address -d $address -j sandyard
COMMIT
END"

# Services that the user has enabled start before the operator hears of a boot.
mkdir -p $units/sysinit.target.wants
echo "$block" >/etc/sandyard-ports.sh
cat >$units/sandyard-ports.service <<END
[Unit]
Description=Block the ports that E2B would publish
DefaultDependencies=no
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh /etc/sandyard-ports.sh
END
ln -sf ../sandyard-ports.service $units/sysinit.target.wants/
sync /etc/sandyard-ports.sh $units/sandyard-ports.service $units/sysinit.target.wants

eval "$block"
