# Stands in for a host: recorded_host.sh FILE ARGUMENTS...
# It stores the client's arguments and requests, and answers with the bytes in FILE.
file=$1
shift
echo "$@" >arguments
# A background command would otherwise read from /dev/null.
exec 3<&0
cat <&3 >requests &
until [ -s requests ] || ! kill -0 $!; do sleep 0.01; done
cat "$file"
wait
