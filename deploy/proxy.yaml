# For Traefik: one TLS address in front of several `blackboard serve`.
# PROXY_SERVERS lists their addresses, with commas. PROXY_TLS is a folder with cert.pem and key.pem.

tls:
  stores:
    default:
      defaultCertificate:
        certFile: '{{ env "PROXY_TLS" }}/cert.pem'
        keyFile: '{{ env "PROXY_TLS" }}/key.pem'

http:
  routers:
    board:
      rule: PathPrefix(`/`)
      service: board
      tls: {}
  services:
    board:
      loadBalancer:
        healthCheck: {path: /readyz, hostname: localhost, interval: 5s}
        servers:
          # {{ range splitList "," (env "PROXY_SERVERS") }}
          - url: "{{ . }}"
          # {{ end }}
