#!/bin/sh
# Makes Redis's password in the folder given, once. Only Redis and the proxy mount that folder.
set -eu
cd "$1"
[ -s redis-password ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >redis-password
echo "requirepass $(cat redis-password)" >redis.conf
