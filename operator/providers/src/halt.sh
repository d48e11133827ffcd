#!/bin/sh
# Ends this user's processes, and all that descend from them, as through sudo. The vendor's own
# daemons are spared: without them the VM could never be reached again.

# Sets $parent. Fails if the process has ended.
look_up() {
    read -r stat 2>/dev/null <"/proc/$1/stat" || return
    # shellcheck disable=SC2086 # What follows the name is a state and numbers.
    set -- ${stat##*) }
    parent=$2
    [ "$1" != Z ]
}

is_spared() {
    case $spared in *" $1 "*) return 0 ;; esac
    return 1
}

# One that is already doomed stays so when it loses its parents.
is_doomed() {
    case "$doomed " in *" $1 "*) return 0 ;; esac
    parent=$1
    until is_spared "$parent"; do
        # shellcheck disable=SC3067 # dash and BusyBox have -O.
        [ -O "/proc/$parent" ] && return
        # The agent of a promotion runs as root.
        grep -qs '^/var/tmp/sandyard-agent-' "/proc/$parent/cmdline" && return
        look_up "$parent" || return
    done
    return 1
}

# Sets $doomed. Fails if none is left.
any_left() {
    found=
    for folder in /proc/[0-9]*; do
        pid=${folder#/proc/}
        look_up "$pid" && is_doomed "$pid" && found="$found $pid"
    done
    doomed=$found
    [ -n "$doomed" ]
}

send() {
    # shellcheck disable=SC2086 # A list of numbers.
    kill -s "$1" $doomed 2>/dev/null || sudo -n kill -s "$1" $doomed 2>/dev/null
}

spared=' 0 1 ' doomed='' parent=$$
until is_spared "$parent"; do
    spared="$spared$parent "
    look_up "$parent" || exit
done

# Five seconds to end by themselves, and five more to be killed.
round=0
while any_left; do
    case $round in
    0) send TERM ;;
    5? | 6? | 7? | 8? | 9?) send KILL ;;
    100) echo "these would not end:$doomed" && exit 1 ;;
    esac
    round=$((round + 1))
    sleep 0.1
done
