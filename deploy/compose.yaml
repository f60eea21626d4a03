# export SHORTLIST_TOKEN=$(openssl rand -hex 32)
# docker compose -f deploy/compose.yaml up
name: shortlist

services:
  shortlist:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      SHORTLIST_TOKEN: ${SHORTLIST_TOKEN:?set it to a long secret}
    # This machine only. Before opening them to others, set SHORTLIST_TLS_CERT and _KEY.
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:9090:9090
    volumes:
      - data:/data
    read_only: true
    tmpfs: /tmp
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 8g
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      # The certificate names the public host, so this call to loopback cannot verify it.
      test:
        - CMD
        - python
        - -c
        - |
          import http.client as http, os, ssl
          port = int(os.environ["SHORTLIST_METRICS_PORT"])
          if os.environ.get("SHORTLIST_TLS_CERT"):
              tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
              tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
              link = http.HTTPSConnection("127.0.0.1", port, context=tls)
          else:
              link = http.HTTPConnection("127.0.0.1", port)
          link.request("GET", "/healthz")
          assert link.getresponse().status == 200
      interval: 10s
      start_period: 60s

volumes:
  data:
