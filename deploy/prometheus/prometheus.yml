rule_files:
  - alerts.yml

scrape_configs:
  # The alerts group workers by job, so give each service a job of its own.
  - job_name: streamclf
    scrape_interval: 15s
    # authorization: {credentials_file: /etc/prometheus/streamclf-token}
    static_configs:
      - targets: [127.0.0.1:8000]
