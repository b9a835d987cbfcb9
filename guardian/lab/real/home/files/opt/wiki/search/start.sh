set -eu
. /etc/search/search.conf
mkdir -p /index
echo "index of $LANGUAGE words" > /index/index.html
echo "search: ready on port $PORT"
trap 'exit 0' TERM
httpd -f -p "127.0.0.1:$PORT" -h /index &
wait $!
