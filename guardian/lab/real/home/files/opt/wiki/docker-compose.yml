version: "2.4"
services:
  search:
    image: localhost/busybox
    network_mode: host
    stop_grace_period: 2s
    command: sh /etc/search/start.sh
    volumes:
      - ./search:/etc/search:ro
  web:
    image: localhost/busybox
    network_mode: host
    stop_grace_period: 2s
    command: sh /etc/wiki/start.sh
    restart: on-failure:2
    depends_on:
      - search
    volumes:
      - ./web:/etc/wiki:ro
      - /srv/wiki:/pages
    healthcheck:
      test: timeout 3 wget -q -O /dev/null http://127.0.0.1:8090/cgi-bin/search
      interval: 8s
      retries: 2
