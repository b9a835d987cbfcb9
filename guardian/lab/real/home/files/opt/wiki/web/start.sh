set -eau
. /etc/wiki/wiki.conf
cat "$PAGES/index.html" > /dev/null
echo "wiki: serving $PAGES on port $PORT"
trap 'exit 0' TERM
httpd -f -p "127.0.0.1:$PORT" -h "$PAGES" &
wait $!
