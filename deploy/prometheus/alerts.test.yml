# promtool test rules deploy/prometheus/alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: a healthy hour, and then every kind of trouble
    interval: 1m
    input_series:
      - {series: 'up{job="streamclf"}', values: 1x90}
      - {series: 'streamclf_status{job="streamclf",status="active"}', values: 1x60 0x30}
      - {series: 'streamclf_lag_records{job="streamclf"}', values: 10x60 500000x30}
      - {series: 'streamclf_stalled_seconds{job="streamclf"}', values: 0x52 20 40 0x5 60+60x30}
      - {series: 'streamclf_accuracy{job="streamclf",window="recent"}', values: 0.95x60 0.6x30}
      - {series: 'streamclf_alarm{job="streamclf",field="amount",change="scale"}', values: _x60 1x30}
      - {series: 'streamclf_rejected_total{job="streamclf"}', values: 3x60 4+1x30}
      - {series: 'streamclf_unmatched_labels_total{job="streamclf"}', values: 0x90}
      - series: 'streamclf_http_request_duration_seconds_count{job="streamclf",code="503"}'
        values: 0x60 1+9x30
    promql_expr_test:
      - {expr: ALERTS, eval_time: 55m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 85m
        exp_samples:
          - {labels: '{alertname="StreamclfLag"}', value: 1}
          - {labels: '{alertname="StreamclfStalled"}', value: 1}
          - {labels: '{alertname="StreamclfAccuracyFalling"}', value: 1}
          - {labels: '{alertname="StreamclfDataChanged"}', value: 1}
          - {labels: '{alertname="StreamclfDeadLetters"}', value: 1}
          - {labels: '{alertname="StreamclfNoActiveWorker"}', value: 1}
          - {labels: '{alertname="StreamclfRefusingRequests"}', value: 1}
