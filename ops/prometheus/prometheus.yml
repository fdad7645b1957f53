# A whole configuration. To use your own, copy the rule file and the job into it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - penstock-alerts.yml

scrape_configs:
  - job_name: penstock
    # Create this file beside this one, readable by Prometheus alone. It holds the daemon's metrics password or its
    # password, and is empty if the daemon has neither.
    basic_auth:
      username: default
      password_file: penstock-password
    file_sd_configs:
      - files: [penstock-targets.yml]
