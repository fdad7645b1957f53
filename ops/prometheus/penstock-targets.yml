# The metrics port of each daemon. Prometheus notices changes to this file by itself.
- targets: ["127.0.0.1:9379"]
