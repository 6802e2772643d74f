#!/bin/sh
# gpuwrap's Slurm @STAGE@. Any status but 0 drains the node, so this ends with 0, and within 8 s, whatever happens.
PATH=/usr/bin:/bin
'@BINDIR@/gpuwrap' hook @STAGE@ </dev/null >/dev/null 2>&1 &

# Not wait or timeout, which would both hang with a program that cannot be killed.
polls=0
while kill -0 $! 2>/dev/null && [ $polls -lt 160 ]; do
	sleep 0.05
	polls=$((polls + 1))
done
[ $polls -lt 160 ] || kill -KILL $! 2>/dev/null
exit 0
